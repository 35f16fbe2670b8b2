"""Redis's primary dies or is demoted, with Sentinels and without."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from evalfleet.spec.errors import UnavailableError
from evalfleet.store import Store, keys, replicas
from tests.faults.test_metrics import total, watched
from tests.support.cluster import free_port
from tests.support.relay import Relay
from tests.support.sentinel import NAME, SentinelCluster, asks_for_failover
from tests.support.stage import HALF, LINEAR, SHORT_LEASE, Stage, assert_serves, scores
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def watched_redis(tmp_path_factory):
    with SentinelCluster(tmp_path_factory.mktemp("sentinels")) as cluster:
        _, cluster.scrape = watched(cluster.add_scheduler, *SHORT_LEASE)
        cluster.add_evaluator()
        yield cluster


@pytest.mark.parametrize("kill", [True, False], ids=["killed", "demoted"])
def test_a_job_in_flight_outlives_a_failover(watched_redis, tmp_path, kill):
    cluster, stage = watched_redis, Stage(tmp_path / "stage")
    fleet, before = cluster.connect(), total(cluster.scrape(), "redis_failovers_total")
    job = stage.submit(fleet, seeds=range(30))
    stage.wait_for_start()
    fleet.publish("barrier", LINEAR, HALF)  # The replica has all that came before it.
    cluster.fail_over(kill)
    stage.open()
    assert cluster.connect().job(job.id).result(120).returns.tolist() == scores(range(30))
    assert total(cluster.scrape(), "redis_failovers_total") > before
    eventually(lambda: total(cluster.scrape(), "redis_replicas") == 1)
    new, old = cluster.redis_client(), cluster.redis_client(cluster.replica())
    eventually(lambda: [r.pubsub_numsub(keys.FINISH_CHANNEL)[0][1] for r in (new, old)] == [1, 0])


def test_a_number_that_a_failover_would_lose_is_not_given_out(watched_redis):
    cluster, fleet = watched_redis, watched_redis.connect()
    assert fleet.publish("m", LINEAR, [0, 1]) == 1
    with cluster.replication_cut():
        with pytest.raises(UnavailableError, match="no replica"):
            cluster.connect(patience=0).publish("m", LINEAR, [0, 2])
        assert cluster.redis_client().hget(keys.MODELS, "m") == b"2"
        cluster.fail_over()
    assert fleet.publish("m", LINEAR, [0, 3]) == 2
    assert fleet.models.fetch("m@2").weights.tolist() == [0, 3]


def test_a_replica_that_stays_away_is_no_longer_waited_for(watched_redis, monkeypatch):
    store = Store(watched_redis.redis_url)
    eventually(store.replicas.count)
    with watched_redis.replication_cut():
        assert store.replicas.count()
        monkeypatch.setattr(replicas, "MISSED_SECONDS", 0)
        assert not store.replicas.count()
    store.connection.close()
    watched_redis.wait_until_settled()


def test_a_replaced_primary_is_left_while_it_still_takes_writes(cluster):
    replica = cluster.add_redis("--replicaof", "127.0.0.1", cluster.redis_port)
    cluster.redis_client().config_set("repl-diskless-sync-delay", 0)
    eventually(lambda: cluster.redis_client(replica).info()["master_link_status"] == "up")
    sentinel = cluster.add_sentinel(f"sentinel monitor {NAME} 127.0.0.1 {cluster.redis_port} 1")
    store = Store(f"redis+sentinel://{sentinel.address}/{NAME}")
    assert cluster.redis.address.endswith(store.connection.info()["tcp_port"])
    cluster.redis_client().execute_command("ACL", "SETUSER", "default", "-replicaof", "-slaveof")
    eventually(lambda: asks_for_failover(sentinel))
    eventually(lambda: replica.address.endswith(store.connection.info()["tcp_port"]))
    assert cluster.redis_client().info()["role"] == "master"
    store.connection.close()


def test_one_sentinel_is_enough_to_start_and_none_is_needed_to_go_on(watched_redis):
    cluster = watched_redis
    with Relay(cluster.sentinels[0].address) as relay:
        store = Store(f"redis+sentinel://127.0.0.1:{free_port()},{relay.address}/{NAME}")
        assert store.wait_until_ready(threading.Event())
    cluster.redis_client().client_kill_filter(_type="normal")
    with pytest.raises(UnavailableError):
        store.connection.command("PING")
    assert store.connection.command("PING")
    store.connection.close()
    assert_serves(cluster.connect())


def test_without_sentinels_a_demoted_primary_is_left_for_what_its_address_now_names(cluster):
    new = cluster.add_redis()
    with Relay(cluster.redis.address) as address, ThreadPoolExecutor() as threads:
        store, old = Store(f"redis://{address.address}"), cluster.redis_client()
        listening = threads.submit(list, store.connection.messages("news", threading.Event()))
        eventually(lambda: old.pubsub_numsub("news")[0][1])
        blocked = threads.submit(store.queue.claim, "one", ["cpu"], 4)
        eventually(lambda: old.info("clients")["blocked_clients"])
        store.connection.command("SET", "key", "old")
        old.replicaof(*new.address.split(":"))
        for call in (blocked, listening):
            with pytest.raises(UnavailableError):
                call.result(60)
        with pytest.raises(UnavailableError, match="it is a replica"):
            store.connection.command("GET", "key")
        address.target = new.address
        store.connection.command("SET", "key", "new")
    assert cluster.redis_client(new).get("key") == b"new"


def test_a_connection_that_is_answered_readonly_is_not_used_again(cluster):
    new = cluster.add_redis()
    with Relay(cluster.redis.address) as address:
        store = Store(f"redis://{address.address}")
        assert store.evaluators.live() == []
        address.target = new.address
        cluster.redis_client().replicaof(*new.address.split(":"))
        with pytest.raises(UnavailableError, match="has become a replica"):
            store.evaluators.live()
        assert store.evaluators.live() == []
