"""A client mends what a failover loses: a job, its weights or code, its progress, or its stop."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.client.remote import submissions
from evalfleet.client.remote.rpc import RpcClient
from evalfleet.spec import limits
from evalfleet.store import Store, keys
from tests.faults.test_metrics import total, watched
from tests.support.populations import assert_same_bits
from tests.support.sentinel import SentinelCluster
from tests.support.stage import HALF, LINEAR, PACED, STAGED, paced, scores
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def replicated(tmp_path_factory):
    with SentinelCluster(tmp_path_factory.mktemp("replicated"), sentinels=1) as cluster:
        _, cluster.scrape = watched(cluster.add_scheduler, *STAGED, "--allow-code", "--lease", 2)
        cluster.add_evaluator("--allow-code", workers=2)
        yield cluster


@contextlib.contextmanager
def lost(cluster):
    """A failover loses all that is done in the block."""
    with cluster.replication_cut():
        yield
        cluster.fail_over()


def test_jobs_that_a_failover_loses_come_back_with_their_weights_and_code(replicated, stage):
    fleet, other = replicated.connect(), replicated.connect()
    uploaded = np.random.default_rng(0).standard_normal((30, 20_001))
    wide = {"env": "hazard/Wide-v0", "policy": LINEAR, "env_kwargs": {"inputs": 20_000}}
    for pay in (0.25, 0.5):
        fleet.publish("lost", LINEAR, [0, pay])
    before = total(replicated.scrape(), "job_resubmissions_total")
    with ThreadPoolExecutor() as threads:
        with lost(replicated):
            running = stage.submit(fleet, seeds=[1])
            waiting = threads.submit(running.result, 120)
            jobs = {
                "uploaded": fleet.submit(weights=uploaded, **wide),
                "code": fleet.submit(PACED, lambda _: np.float32([0.5]), seeds=[2]),
                "latest": fleet.submit(PACED, "lost@latest", seeds=[3]),
            }
            eventually(lambda: all(job.done() for job in jobs.values()), 120)
            first, borrowed = other.job(jobs["uploaded"].id).result(), other.job(jobs["code"].id)
        stage.open()
        assert waiting.result().returns.tolist() == scores([1])
    with pytest.raises(ef.JobNotFoundError, match="lost"):
        borrowed.result(60)  # That client holds nothing to send.
    fleet.publish("lost", LINEAR, [0, 1])
    assert len(list(ef.as_completed(jobs.values(), 120))) == 3
    assert_same_bits(jobs["uploaded"].result(0), first)
    assert jobs["code"].result(0).returns.tolist() == scores([2])
    assert (jobs["latest"].result(0).model, jobs["latest"].result().fitness) == ("lost@2", [3.5])
    assert total(replicated.scrape(), "job_resubmissions_total") == before + 4


def test_a_stop_and_a_cancellation_that_a_failover_loses_are_repeated(replicated):
    fleet = replicated.connect()
    endless = [fleet.submit(PACED, LINEAR, HALF, until_stopped=True, pool="idle") for _ in range(2)]
    slow = {"until_stopped": True, "env_kwargs": {"seconds": 0.05}}
    stopped = fleet.submit(PACED, LINEAR, HALF, **slow)
    with lost(replicated):
        assert all(job.cancel() for job in endless)
        stopped.stop()
    assert [status.finished for status in fleet.jobs(3)] == [False] * 3
    assert stopped.result(120).ok.all()
    for job in (endless[0], *ef.as_completed(endless[1:], 120)):
        with pytest.raises(ef.JobCancelledError):
            job.result(120)


def test_a_result_whose_end_is_lost_just_before_it_is_fetched_is_waited_for(
    replicated, stage, monkeypatch
):
    fleet, stream = replicated.connect(), RpcClient.stream
    kwargs = {"stage": str(stage.folder)}
    job = fleet._submit_to_wait(  # The transitions of `collect` always come by a second call.
        fleet._call("hazard/Gated-v0", LINEAR, HALF, {"seeds": [4], "env_kwargs": kwargs}), True
    )
    fetches = []

    def after_a_failover(rpc, method, request):
        fetches.append(method)
        if len(fetches) == 1:
            (stage.folder / "open").unlink()
            cut.close()
        try:
            return stream(rpc, method, request)
        finally:
            stage.open()

    monkeypatch.setattr(RpcClient, "stream", after_a_failover)
    with contextlib.ExitStack() as cut:
        cut.enter_context(lost(replicated))
        stage.open()
        assert job.result(120).returns.tolist() == scores([4])
    assert fetches == ["FetchResult"] * 2


def test_a_job_whose_version_is_gone_too_fails_with_both_reasons(cluster):
    cluster.add_scheduler()
    fleet = cluster.connect()
    fleet.publish("m", LINEAR, HALF)
    jobs = [fleet.submit(PACED, "m@latest") for _ in range(2)]
    cluster.redis_client().flushall()
    with pytest.raises(ef.JobNotFoundError, match=r"lost.*again failed: there is no model"):
        jobs[0].result(60)
    assert fleet.publish("m", LINEAR, [0, 1]) == 1  # The same number, for other weights
    with pytest.raises(ef.JobNotFoundError, match="another job"):
        jobs[1].result(60)
    assert [status.state for status in fleet.jobs()] == ["cancelled"]


def test_a_lost_job_waits_for_room_for_as_long_as_its_client_has_patience(cluster):
    cluster.add_scheduler()
    fleet, redis = cluster.connect(), cluster.redis_client()
    waited, watched, given_up = paced(fleet), paced(fleet), paced(cluster.connect(patience=0.1))
    redis.config_set("maxmemory", 1)
    redis.flushall()
    with pytest.raises(ef.ResultTimeoutError):
        next(ef.as_completed([watched], 0.2))
    with pytest.raises(ef.ResultTimeoutError, match=r"lost.*out of memory"):
        waited.result(0.2)
    with pytest.raises(ef.JobNotFoundError, match=r"lost.*out of memory"):
        given_up.result(60)
    redis.config_set("maxmemory", 0)
    cluster.add_evaluator()
    assert waited.result(120).fitness == next(ef.as_completed([watched], 120)).result(0).fitness


@pytest.mark.parametrize("cause", ["many have followed", "Redis is full"])
def test_a_job_that_was_fetched_and_then_dropped_is_not_taken_for_lost(cluster, monkeypatch, cause):
    cluster.add_scheduler()
    fleet, redis, store = cluster.connect(), cluster.redis_client(), Store(cluster.redis_url)
    job = paced(fleet)
    cluster.connect().job(job.id).cancel()
    if cause == "many have followed":
        monkeypatch.setattr(limits, "DELIVERED_JOBS", 0)
        monkeypatch.setattr(limits, "DELIVERED_SECONDS", 0)
    store.listings.note_delivery(job.id)
    if cause == "Redis is full":
        redis.config_set("maxmemory", 1)
    eventually(lambda: not redis.exists(keys.job(job.id)))
    redis.config_set("maxmemory", 0)
    with pytest.raises(ef.JobNotFoundError):
        job.status()
    assert fleet.jobs() == []
    assert redis.ttl(keys.DROPPED) > 3000


def test_a_full_list_of_dropped_jobs_forgets_the_oldest_and_still_covers_them(cluster, monkeypatch):
    monkeypatch.setattr(limits, "DELIVERED_JOBS", 0)
    monkeypatch.setattr(limits, "DELIVERED_SECONDS", 0)
    redis, listings = cluster.redis_client(), Store(cluster.redis_url).listings
    in_an_hour = 1000 * (redis.time()[0] + 3600)
    redis.zadd(keys.DROPPED, {f"old-{n}": in_an_hour + n for n in range(50_000)})
    redis.zadd(keys.FINISHED, {"new": in_an_hour + 10**6})
    listings.note_delivery("new")
    assert (redis.zcard(keys.DROPPED), redis.zscore(keys.DROPPED, "old-0")) == (50_000, None)
    assert listings.may_be_dropped("old-0", 3000)
    assert listings.may_be_dropped("new", 4000)
    assert not listings.may_be_dropped("lost", 4000)


def test_a_job_is_given_up_if_it_keeps_being_lost_or_may_have_expired(cluster):
    cluster.add_scheduler()
    job, redis = paced(cluster.connect()), cluster.redis_client()
    for _ in range(submissions.MOST_LOSSES):
        redis.flushall()
        assert job.status().state == "queued"
    redis.flushall()
    with pytest.raises(ef.JobNotFoundError):
        job.status()

    with ef.connect(cluster.add_scheduler("--retention", 1).address) as fleet:
        job = paced(fleet, deadline=0.01)
        eventually(lambda: not redis.exists(keys.job(job.id)))
        with pytest.raises(ef.JobNotFoundError, match="expired"):
            job.result(60)
