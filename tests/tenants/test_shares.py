"""Shares on real workers, with two schedulers that are both restarted."""

import time

import pytest

import evalfleet as ef
from evalfleet.spec import limits
from tests.support.stage import HALF, LINEAR, PACED, assert_serves, paced
from tests.support.waiting import eventually
from tests.tenants.lab import Lab, team

# Both are of the workers' time. Usage counts a task when it ends, so the first seconds have tasks
# that were claimed before the last team came.
SKIPPED_SECONDS, MEASURED_SECONDS = 4, 16


def used_next(operator, seconds):
    """Each team's part of the next so many seconds."""

    def used():
        return {one.tenant: one.cpu_seconds for one in operator.usage()}

    def enough():
        since = {name: total - before[name] for name, total in used().items()}
        return sum(since.values()) > seconds and since

    before = used()
    return eventually(enough, timeout=120)


def shares(operator):
    used_next(operator, SKIPPED_SECONDS)
    since = used_next(operator, MEASURED_SECONDS)
    return {name: seconds / sum(since.values()) for name, seconds in since.items() if seconds}


def test_weights_hold_with_two_schedulers_and_across_a_restart(cluster):
    teams = {"a": team("a", weight=3), "b": team("b"), "c": team("c")}
    lab = Lab(cluster, teams | {"admin": {"operator_tokens": ["s3cret-operator"]}})
    schedulers = [lab.add_scheduler(), lab.add_scheduler()]
    lab.add_evaluator(workers=2)
    a, b, operator = lab.connect("a"), lab.connect("b"), lab.connect("operator")
    paced(a, range(8), 0.1).result(120)
    for _ in range(500):
        paced(b, range(100), 0.15)
    paced(a, range(50_000), 0.02)
    assert shares(operator) == pytest.approx({"a": 0.75, "b": 0.25}, abs=0.05)

    job = paced(newcomer := lab.connect("c"))
    job.result(120)
    (summary,) = newcomer.history()
    assert (summary.finish_time - summary.create_time).total_seconds() < 2

    for scheduler in schedulers:
        scheduler.kill()
    for scheduler in schedulers:
        scheduler.start()
    assert shares(operator) == pytest.approx({"a": 0.75, "b": 0.25}, abs=0.05)


def test_with_no_tenants_one_clients_many_jobs_do_not_hold_up_another(cluster):
    cluster.add_scheduler()
    cluster.add_evaluator(workers=2)
    crowd = cluster.connect()
    paced(crowd, range(8), 0.2).result(120)
    for _ in range(30):
        paced(crowd, range(100), 0.2)
    began = time.monotonic()
    paced(cluster.connect()).result(120)
    assert time.monotonic() - began < 2


@pytest.mark.parametrize("size", ["steps", "episodes"])
def test_with_no_tenants_a_client_that_fills_the_queue_leaves_room_for_others(cluster, size):
    cluster.add_scheduler()
    cluster.add_evaluator()
    crowd, options = cluster.connect(), {size: limits.EPISODES, "pool": "cpus"}
    jobs = [crowd.submit(PACED, LINEAR, HALF, **options) for _ in range(20)]
    with pytest.raises(ef.FleetFullError, match="the queue is full"):
        crowd.submit(PACED, LINEAR, HALF, **options)
    assert_serves(cluster.connect())
    eventually(lambda: "Did you mean 'cpu'?" in jobs[0].status().message)
