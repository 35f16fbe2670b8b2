"""What Redis holds: weights in chunks, under keys that carry the format's version."""

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.spec import limits
from evalfleet.spec.errors import InvalidJobError, UnavailableError, WeightsExpiredError
from evalfleet.spec.weights import name
from evalfleet.store import Store, keys
from tests.support import stock
from tests.support.stage import assert_serves, paced
from tests.support.waiting import eventually


@pytest.fixture
def store(cluster):
    return Store(cluster.redis_url)


def random_matrix(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize("shape", [(1, 1), (40, 16_000), (40, 15_999), (3, 1_100_001), (50_000, 3)])
def test_any_rows_come_back_as_they_were_uploaded(store, shape):
    matrix = random_matrix(*shape)
    named = store.weights.upload(shape, np.array_split(matrix.reshape(-1), 7), keep=600)
    assert named == name(matrix) == store.weights.describe(named.digest)
    count = len(matrix)
    for rows in (range(count - 1, count), range(count // 3, count // 2 + 1), range(count)):
        np.testing.assert_array_equal(store.weights.rows(named, rows), matrix[rows])


def test_unused_weights_expire(store, cluster):
    named = store.weights.upload((1, 2), [random_matrix(2)], keep=0.1)
    eventually(lambda: not cluster.redis_client().keys())
    with pytest.raises(WeightsExpiredError, match="Upload them again"):
        store.weights.rows(named, range(1))


def test_a_refused_upload_leaves_nothing_behind(store, cluster):
    pieces = [random_matrix(100_000), np.full(100_000, np.nan, np.float32)]
    with pytest.raises(InvalidJobError, match="row 1, column 0"):
        store.weights.upload((2, 100_000), pieces, keep=600)
    assert not cluster.redis_client().keys()


def test_an_upload_of_which_redis_lost_a_part_gets_no_name(store, cluster):
    redis = cluster.redis_client()

    def pieces():
        yield random_matrix(100_000)
        redis.flushall()
        yield random_matrix(100_000)

    with pytest.raises(UnavailableError, match="lost a part"):
        store.weights.upload((2, 100_000), pieces(), keep=600)
    assert not redis.keys()


def test_a_fast_loop_keeps_only_the_latest_of_its_fetched_jobs(store, cluster, monkeypatch):
    monkeypatch.setattr(limits, "DELIVERED_JOBS", 3)
    monkeypatch.setattr(limits, "DELIVERED_SECONDS", 0)
    cluster.add_scheduler()
    fleet, redis, counts = cluster.connect(), cluster.redis_client(), []
    unfetched, *jobs = [paced(fleet) for _ in range(11)]
    for job in (unfetched, *jobs):
        job.cancel()
    for job in jobs:
        store.listings.note_delivery(job.id)
        counts.append(len(redis.keys(keys.job("*"))))
    assert counts == [11, 11, 11, 10, 9, 8, 7, 6, 5, 4]
    assert unfetched.status().state == "cancelled"
    with pytest.raises(ef.JobNotFoundError):
        jobs[0].status()


def test_every_key_carries_the_format_version(cluster):
    cluster.add_scheduler()
    cluster.add_evaluator()
    fleet = cluster.connect()
    assert_serves(fleet)
    paced(fleet, range(5), pool="other")
    stock.claim(cluster, "other")
    stored = cluster.redis_client().keys()
    assert len(stored) > 10
    assert all(key.startswith(b"evalfleet:1:") for key in stored)


def test_a_job_that_this_release_cannot_read_does_not_stop_the_others(cluster):
    scheduler = cluster.add_scheduler("--lease", 1)
    fleet = cluster.connect()
    unreadable, other = paced(fleet, pool="future"), paced(fleet)
    spec = stock.submission(pool="future", engine=77).spec.SerializeToString()
    cluster.redis_client().hset(keys.job(unreadable.id), "spec", spec)
    scheduler.restart()
    stock.claim(cluster)
    eventually(lambda: other.id in [e["job"] for e in scheduler.logged("a lease ran out")], 30)
