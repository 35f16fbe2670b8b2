"""Whose task a claim gets, against the real scripts, with workers whose time is only counted."""

import heapq
import itertools
from collections import Counter

import numpy as np
import pytest

from evalfleet.spec import weights
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.options import JobSpec
from evalfleet.spec.report import Outcomes, Report
from evalfleet.spec.tenants import Tenant, job_id_for
from evalfleet.store import Store
from evalfleet.store.jobs import Submitter
from evalfleet.workers.backlog import Backlog
from tests.support.stage import LINEAR

WORKERS, MATRIX = 4, np.zeros((1, 2), np.float32)


class Pool:
    def __init__(self, url, **weights):
        self.store, self.jobs, self.running, self.clock = Store(url), {}, [], 0.0
        self.numbers = itertools.count()
        for name, weight in weights.items():
            self.store.quotas.set(Tenant(name, weight))

    def submit(self, tenant, seconds=0.1, episodes=10_000, earlier=None, **options):
        spec = JobSpec(env="Any-v0", policy=LINEAR, episodes=episodes, **options)
        job = AcceptedJob(job_id_for(tenant, f"{next(self.numbers):x}"), spec, weights.name(MATRIX))
        tasks = [range(n, n + 1) for n in range(min(episodes, 2 * WORKERS))]
        by = Submitter("", earlier)
        self.store.jobs.submit(job, MATRIX, tasks, 60, workers=WORKERS, by=by)
        self.jobs[job.id] = job, seconds
        return job

    def claim(self):
        return self.store.queue.claim("one", ["cpu"])

    def run(self, seconds):
        """Gives each tenant's part of the workers' time."""
        used, end = Counter(), self.clock + seconds
        while self.clock < end:
            while len(self.running) < WORKERS and (task := self.claim()):
                ends = self.clock + self.jobs[task.job_id][1]
                heapq.heappush(self.running, (ends, next(self.numbers), task))
            self.clock, _, task = heapq.heappop(self.running)
            job, took = self.jobs[task.job_id]
            report = Report(Outcomes.blank(1), "gymnasium", seconds=took)
            if (planned := self.store.jobs.commit(job, task, report).planned) < job.total:
                self.store.jobs.extend(job, [range(planned, planned + 1)])
            used[job.tenant] += took
        return {tenant: took / (WORKERS * seconds) for tenant, took in used.items()}


@pytest.mark.parametrize(
    ("heavy", "light"),
    [
        (("a", 500, 0.2), ("b", 1, 0.2)),
        (("a", 1, 0.2), ("b", 500, 0.2)),
        (("default", 1, 0.05), ("b", 3, 1.0)),
        (("a", 3, 1.0), ("default", 1, 0.03)),
    ],
)
def test_time_goes_by_weight_whatever_the_jobs_and_their_episodes(cluster, heavy, light):
    pool = Pool(cluster.redis_url, **{heavy[0]: 3, light[0]: 1})
    for tenant, jobs, seconds in (heavy, light):
        for _ in range(jobs):
            pool.submit(tenant, seconds)
    assert pool.run(20) == pytest.approx({heavy[0]: 0.75, light[0]: 0.25}, abs=0.05)


def test_idle_time_goes_to_whoever_wants_it_and_is_not_held_against_them(cluster):
    pool = Pool(cluster.redis_url, a=1, b=1)
    pool.submit("b", episodes=1)
    pool.submit("a")
    assert pool.run(10)["a"] > 0.95
    pool.submit("b")
    assert pool.run(5) == pytest.approx({"a": 0.5, "b": 0.5}, abs=0.05)


def test_priority_orders_work_within_a_team_and_takes_nothing_from_another(cluster):
    pool = Pool(cluster.redis_url, a=1, b=1)
    low, _ = pool.submit("a", priority="low"), pool.submit("a", priority="high")
    pool.submit("b", priority="low")
    assert pool.run(5) == pytest.approx({"a": 0.5, "b": 0.5}, abs=0.05)
    assert pool.store.jobs.poll(low).status.episodes_done == 0


def test_priority_takes_nothing_from_another_team_in_an_evaluators_other_pool(cluster):
    pool = Pool(cluster.redis_url)
    for _ in range(10):
        pool.submit("a", priority="high", pool="gpu")
        pool.submit("b", priority="low")
    claimed = [pool.store.queue.claim("both", ["gpu", "cpu"]) for _ in range(60)]
    assert {task.job_id[0] for task in claimed} == {"a", "b"}


def test_a_newcomer_has_the_next_turn(cluster):
    pool = Pool(cluster.redis_url, a=1000, b=1)
    for _ in range(50):
        pool.submit("a", priority="high")
    pool.run(1)
    job = pool.submit("b", episodes=1, priority="low")
    assert pool.claim().job_id == job.id


def test_a_long_task_counts_as_it_runs_and_when_it_is_cancelled(cluster):
    pool = Pool(cluster.redis_url, a=1, b=1)
    long, _ = pool.submit("a"), pool.submit("b")
    tasks = {task.job_id: task for task in (pool.claim(), pool.claim())}
    pool.store.queue.renew("one", {tasks[long.id]: 60}, "cuda:0")
    assert {pool.claim().job_id for _ in range(5)} == tasks.keys() - {long.id}
    pool.store.jobs.cancel(long)
    assert (
        cluster.redis_client().hmget("evalfleet:1:tenant:a:usage", "cpu", "gpu")
        == [b"60000000"] * 2
    )


def test_a_clients_only_job_goes_ahead_of_anothers_many_and_each_task_runs_once(cluster):
    pool, last = Pool(cluster.redis_url), ""
    for _ in range(30):
        last = pool.submit("default", episodes=8, earlier=(last, "")).id
    job = pool.submit("default", episodes=3, earlier=("", ""))
    tasks = list(iter(pool.claim, None))
    assert [task.job_id == job.id for task in tasks[:6]] == [True, False] * 3
    assert len(tasks) == len({task.attempt for task in tasks}) == 30 * 8 + 3
    assert pool.store.queue.renew("one", dict.fromkeys(tasks, 0)) == []


def test_an_evaluator_takes_its_waiting_tasks_by_tenant_and_then_by_priority():
    backlog = Backlog()
    for item in ("a low", "a high", "a high", "b low"):
        backlog.add(item, *item.split())
    assert [backlog.take() for _ in range(4)] == ["a high", "b low", "a high", "a low"]
