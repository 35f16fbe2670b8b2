"""A full Redis gives up fetched results, and otherwise says what fills it."""

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.spec import limits
from evalfleet.store import Store, keys
from tests.faults.test_metrics import total, watched
from tests.support import stock
from tests.support.stage import LINEAR, PACED
from tests.support.stock import Stock

MB = 2**20


@pytest.fixture
def small(cluster):
    """A scheduler on a Redis with 16 MiB to spare. The test plays the evaluator."""
    _, cluster.scrape = watched(cluster.add_scheduler)
    redis = cluster.redis_client()
    redis.config_set("maxmemory", redis.info("memory")["used_memory"] + 16 * MB)
    return cluster


def finished(cluster, fleet, episodes=150_000, source=(LINEAR, [0, 0])):
    """A job whose result takes about 2 MiB."""
    job = fleet.submit(PACED, *source, episodes=episodes)
    store = Store(cluster.redis_url)
    with Stock(cluster.address) as evaluator:
        while not job.done():
            if task := store.queue.claim("by-hand", ["cpu"], 0.05):
                report = stock.report_of(task, 1.0)
                report.report.run_time.FromNanoseconds(1000)
                evaluator.reports.ReportTask(report)
    return job


def weights(number, megabytes=3):
    return np.full((megabytes * MB // 8, 2), number, np.float32)


def test_fetched_results_make_way_for_new_jobs_and_an_unfetched_one_stays(small):
    fleet = small.connect()
    unfetched, fetched = finished(small, fleet), []
    for _ in range(20):
        fetched.append(finished(small, fleet))
        assert fetched[-1].result().returns.sum() == 150_000
    fleet.submit(PACED, LINEAR, weights(1, 8))
    assert small.connect().job(unfetched.id).result().returns.sum() == 150_000
    with pytest.raises(ef.JobNotFoundError):
        fleet.job(fetched[0].id)
    samples = small.scrape()
    assert total(samples, "results_given_up_total") >= 12
    assert total(samples, "redis_full_refusals_total") == 0


def test_room_is_kept_ahead_of_need_but_not_at_the_cost_of_a_reply_or_a_score(small, monkeypatch):
    fleet, store, redis = small.connect(), Store(small.redis_url), small.redis_client()
    jobs = [finished(small, fleet, 10) for _ in range(2)]
    small.schedulers[0].kill()
    store.listings.note_delivery(*(job.id for job in jobs))
    redis.sadd(keys.UNSCORED, jobs[0].id)

    def kept():
        store.room.keep_some()
        return [redis.exists(keys.job(job.id)) for job in jobs]

    with monkeypatch.context() as later:
        later.setattr(limits, "DELIVERED_SECONDS", 0)
        assert kept() == [1, 1]
    redis.config_set("maxmemory", 1)
    assert kept() == [1, 1]
    monkeypatch.setattr(limits, "DELIVERED_SECONDS", 0)
    assert kept() == [1, 0]


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("queued", "unfinished jobs .*cancel some"),
        ("unfetched", "nobody has fetched .*Fetch their"),
        ("published", "published versions .*keep_last"),
        ("huge", "this request is too large"),
    ],
)
def test_a_refusal_names_what_fills_redis_and_what_to_do(small, kind, reason):
    fleet = small.connect()
    add = {
        "queued": lambda number: fleet.submit(PACED, LINEAR, weights(number)),
        "unfetched": lambda number: finished(small, fleet),
        "published": lambda number: fleet.publish("m", LINEAR, weights(number).ravel()),
        "huge": lambda number: fleet.submit(PACED, LINEAR, weights(number, 24).reshape(96, -1)),
    }[kind]
    with pytest.raises(ef.FleetFullError, match=f"Redis is out of memory.*{reason}.*--blobs"):
        list(map(add, range(100)))
    assert total(small.scrape(), "redis_full_refusals_total")
