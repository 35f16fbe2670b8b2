"""What saves a job its trips to Redis: wake-ups, payloads, watchers and kept connections."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from evalfleet.spec import weights
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.options import JobSpec
from evalfleet.spec.planning import split
from evalfleet.spec.report import Outcomes, Report
from evalfleet.store import Store, keys, sockets
from tests.support.stage import LINEAR
from tests.support.waiting import eventually


def submit(store, name="a", shape=(1, 2), tasks=1, watch=False, **options):
    matrix = np.random.default_rng(0).standard_normal(shape, np.float32)
    job = AcceptedJob(name, JobSpec(env="Any-v0", policy=LINEAR, **options), weights.name(matrix))
    store.jobs.submit(job, matrix, split(range(job.total), tasks), 60, watch)
    return job, matrix


def commit(store, job):
    task = store.queue.claim("one", ["cpu"])
    outcomes = Outcomes.blank(len(task.episodes))
    outcomes.returns[:] = task.episodes
    return store.jobs.commit(job, task, Report(outcomes, "gymnasium"))


def test_one_ring_is_passed_on_until_each_task_has_an_idle_evaluator(cluster):
    store, redis = Store(cluster.redis_url), cluster.redis_client()
    with ThreadPoolExecutor(8) as threads:
        claims = [threads.submit(store.queue.claim, f"e{n}", ["cpu"], 4) for n in range(8)]
        eventually(lambda: redis.info("clients")["blocked_clients"] == 8)
        submit(store, episodes=5, tasks=5)
        assert redis.info("clients")["blocked_clients"] <= 3
        assert not redis.exists(keys.wakeup("cpu"))
        submit(store, "b", episodes=3, tasks=3, priority="low")
    assert len({claim.result().attempt + claim.result().job_id for claim in claims}) == 8


def test_a_claim_rings_for_the_work_that_it_passed_over(cluster):
    store, redis = Store(cluster.redis_url), cluster.redis_client()
    submit(store, "a", pool="cpu")
    submit(store, "b", pool="gpu", priority="high")
    assert store.queue.claim("both", ["cpu", "gpu"], 1).job_id == "b"
    assert redis.exists(keys.wakeup("cpu"))


@pytest.mark.parametrize(("shape", "carried"), [((3, 2), True), ((300, 100), False)])
def test_a_first_task_carries_its_job_and_small_weights(cluster, shape, carried):
    job, matrix = submit(Store(cluster.redis_url), shape=shape, seed=7)
    other = Store(cluster.redis_url)
    task = other.queue.claim("one", ["cpu"])
    assert not cluster.redis_client().keys(keys.upload("*"))
    np.testing.assert_array_equal(other.weights.rows(job.weights, range(len(matrix))), matrix)
    cluster.redis.kill()
    unpacked, rows = other.jobs.unpack(task)
    assert unpacked == job
    assert np.array_equal(rows, matrix) if carried else rows is None


def test_an_end_is_published_only_if_another_process_waits_for_it(cluster):
    ours, theirs = Store(cluster.redis_url), Store(cluster.redis_url)
    channel = cluster.redis_client().pubsub()
    channel.subscribe(keys.FINISH_CHANNEL)
    assert channel.get_message(timeout=60)["type"] == "subscribe"
    for name, watchers in {"a": [], "b": [ours], "c": [theirs], "d": [ours, theirs]}.items():
        job, _ = submit(ours, name)
        for watcher in watchers:
            watcher.jobs.poll(job, watch=True)
        commit(ours, job)
    assert [channel.get_message(timeout=60)["data"] for _ in range(2)] == [b"c", b"d"]


@pytest.mark.parametrize(("episodes", "comes_along"), [(10, True), (50_000, False)])
def test_a_small_result_comes_back_with_the_last_commit(cluster, episodes, comes_along):
    store = Store(cluster.redis_url)
    job, _ = submit(store, episodes=episodes, tasks=2, watch=True)
    assert not commit(store, job).results
    done = commit(store, job)
    assert bool(done.results) == comes_along
    assert store.jobs.result(job, done).returns.tolist() == [list(range(episodes))]


def test_a_connection_that_redis_closed_while_it_was_idle_is_replaced(cluster, monkeypatch):
    monkeypatch.setattr(sockets, "TRUSTED_SECONDS", 0)
    store = Store(cluster.redis_url)
    assert store.evaluators.live() == []
    cluster.redis.restart()
    assert store.evaluators.live() == []
