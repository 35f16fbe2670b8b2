"""The queue's transitions in random order, against the real scripts and a model of them."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import evalfleet as ef
from evalfleet.spec import weights
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.options import PRIORITIES, JobSpec
from evalfleet.spec.planning import split
from evalfleet.spec.report import Outcomes, Report
from evalfleet.store import Store, Task, keys
from tests.support.cluster import ACCOUNTS

LEASE = RETENTION = 1000  # Longer than any run: a lease ends only when a rule ages it.
EVALUATORS = st.sampled_from("ab")
ENGINES = st.sampled_from(["gymnasium", "gymnasium", "compiled"])
PICK = st.integers(0, 11)
NEW_JOB = {
    "priority": st.sampled_from(PRIORITIES),
    "episodes": st.integers(1, 8),
    "value": st.integers(0, 1),  # So that jobs share weights
    "first": st.integers(1, 8),
}


@dataclass(eq=False)
class Job:
    accepted: AcceptedJob
    matrix: np.ndarray
    planned: int = 0
    returns: dict[int, float] = field(default_factory=dict)
    engine: str = ""
    ending: str = ""


@dataclass(eq=False)
class Entry:
    job: Job
    episodes: range
    losses: int = 0
    owner: str = ""
    task: Task | None = None
    expired: bool = False


def pick(items, number):
    """Counts from the newest, which is the most likely to be live."""
    return items[-1 - number % len(items)]


class Queue(RuleBasedStateMachine):
    def __init__(self, store, redis):
        super().__init__()
        self.store, self.redis = store, redis
        redis.config_set("maxmemory", 0)
        redis.flushall()
        self.full, self.reports = False, 0
        self.jobs, self.open, self.claims = [], [], []

    @initialize(**NEW_JOB)
    def begin(self, **job):
        self.submit(**job)

    @rule(**NEW_JOB)
    def submit(self, priority, episodes, value, first):
        matrix = np.full((1, 2), value, np.float32)
        spec = JobSpec(env="Any-v0", policy=ef.MLP(), episodes=episodes, priority=priority)
        job = Job(AcceptedJob(f"{len(self.jobs):x}", spec, weights.name(matrix)), matrix)
        tasks = split(range(min(first, episodes)), 2)
        if self.full:
            with pytest.raises(ef.FleetFullError):
                self.store.jobs.submit(job.accepted, matrix, tasks, RETENTION)
            return
        self.store.jobs.submit(job.accepted, matrix, tasks, RETENTION)
        self.jobs.append(job)
        self._plan(job, tasks)

    @rule(which=PICK)
    def submit_again(self, which):
        job = pick(self.jobs, which)
        self.store.jobs.submit(job.accepted, job.matrix, [range(1)], RETENTION)

    @rule(which=PICK, size=st.integers(1, 4), behind=st.sampled_from([0, 0, 1]))
    def extend(self, which, size, behind):
        """A scheduler that is `behind` plans what another has planned already."""
        job = pick(self.jobs, which)
        if episodes := range(job.accepted.total)[job.planned - behind :][:size]:
            self.store.jobs.extend(job.accepted, [episodes])
            if not behind and not job.ending:
                self._plan(job, [episodes])

    @rule(evaluator=EVALUATORS)
    def claim(self, evaluator):
        task = self.store.queue.claim(evaluator, ["cpu"])
        if not (waiting := [entry for entry in self.open if not entry.owner]):
            assert task is None
            return
        entry = min(waiting, key=lambda each: PRIORITIES.index(each.job.accepted.spec.priority))
        expected = entry.job.accepted.id, entry.episodes, entry.losses
        assert (task.job_id, task.episodes, task.losses) == expected
        entry.owner, entry.task = evaluator, task
        self.claims.append(entry)

    @precondition(lambda self: self.claims)
    @rule(which=PICK, evaluator=EVALUATORS)
    def renew(self, which, evaluator):
        entry = pick(self.claims, which)
        kept = entry in self.open and entry.owner == evaluator
        assert self.store.queue.renew(evaluator, {entry.task: 1}) == ([] if kept else [entry.task])
        entry.expired &= not kept

    @precondition(lambda self: self.claims)
    @rule(which=PICK, engine=ENGINES)
    def commit(self, which, engine):
        self._commit(pick(self.claims, which), engine)

    @precondition(lambda self: self.claims)
    @rule(which=PICK)
    def reject(self, which):
        entry = pick(self.claims, which)
        progress = self.store.jobs.reject(entry.job.accepted, entry.task, "it cannot run")
        counted = progress.outcome == "committed"
        assert counted == (entry in self.open)
        if counted:
            self._end(entry.job, "invalid")

    @precondition(lambda self: self.claims)
    @rule(which=PICK)
    def hand_back(self, which):
        entry = pick(self.claims, which)
        assert self.store.jobs.hand_back(entry.job.accepted, entry.task) == (entry in self.open)
        if entry in self.open:
            self._replace(entry, [entry.episodes], entry.losses)

    @precondition(lambda self: self.claims)
    @rule(which=PICK)
    def let_a_lease_run_out(self, which):
        if (entry := pick(self.claims, which)) in self.open:
            stream, attempt = entry.task.stream, entry.task.attempt
            self.redis.xclaim(stream, "evaluators", entry.owner, 0, [attempt], idle=2000 * LEASE)
            entry.expired = True

    @precondition(lambda self: self.claims)
    @rule(which=PICK, count=st.integers(1, 3))
    def take_back(self, which, count):
        entry = pick(self.claims, which)
        parts = split(entry.episodes, count)
        taken = self.store.jobs.take_back(entry.job.accepted, entry.task, LEASE, parts)
        assert taken == (entry in self.open and entry.expired)
        if taken:
            self._replace(entry, parts, entry.losses + 1)

    @rule()
    def sweep(self):
        queue = self.store.queue
        found = {task for pool in queue.pools() for task in queue.sweep(pool, LEASE)}
        assert found == {entry.task for entry in self.open if entry.expired}
        self.store.listings.forget_expired("default", RETENTION)

    @rule(which=PICK)
    def cancel(self, which):
        job = pick(self.jobs, which)
        self.store.jobs.cancel(job.accepted)
        self._end(job, job.ending or "cancelled")

    @rule(full=st.booleans())
    def upset_redis(self, full):
        self.redis.script_flush()
        self.redis.config_set("maxmemory", int(full))
        self.full = full

    @invariant()
    def each_job_is_as_the_model_has_it(self):
        for job in self.jobs:
            progress = self.store.jobs.poll(job.accepted)
            status = progress.status
            assert status.state == (job.ending or ("running" if job.returns else "queued"))
            assert status.episodes_done == status.steps == len(job.returns)
            assert progress.planned == job.planned
            assert progress.open_tasks == sum(entry.job is job for entry in self.open)

    @invariant()
    def the_backlog_is_the_open_tasks(self):
        running = sum(bool(entry.owner) for entry in self.open)
        pool = self.store.queue.backlog("cpu")
        assert (pool.tasks_waiting, pool.tasks_running) == (len(self.open) - running, running)
        assert pool.episodes_done == sum(len(job.returns) for job in self.jobs)

    @invariant()
    def weights_are_stored_for_as_long_as_a_job_needs_them(self):
        needed = {job.accepted.weights.digest for job in self.jobs if not job.ending}
        for digest in {job.accepted.weights.digest for job in self.jobs}:
            assert self.redis.pttl(keys.weights(digest)) == (-1 if digest in needed else -2)

    def teardown(self):
        """Whatever has happened, each job can be finished, and then all that is left expires."""
        for which in range(len(self.jobs)):
            self.extend(which, size=8, behind=0)
        while self.open:
            self.claim("a")
            entry = next(entry for entry in self.open if entry.owner)
            self._commit(entry, entry.job.engine or "gymnasium")
        self.each_job_is_as_the_model_has_it()
        for job in self.jobs:
            if job.ending == "done":
                expected = [job.returns[episode] for episode in range(job.accepted.total)]
                assert self.store.jobs.outcomes(job.accepted).returns.tolist() == expected
        self.sweep()
        lasting = {key.decode() for key in self.redis.scan_iter() if self.redis.pttl(key) == -1}
        assert lasting <= {keys.FINISHED, *ACCOUNTS}

    def _commit(self, entry, engine):
        job, outcomes = entry.job, Outcomes.blank(len(entry.episodes))
        self.reports += 1  # No two reports are alike, so the result shows which ones counted.
        outcomes.returns[:], outcomes.lengths[:] = self.reports, 1
        progress = self.store.jobs.commit(job.accepted, entry.task, Report(outcomes, engine))
        counted = progress.outcome == "committed"
        assert counted == (entry in self.open and job.engine in ("", engine))
        if counted:
            self.open.remove(entry)
            job.engine = engine
            job.returns |= dict.fromkeys(entry.episodes, self.reports)
            if len(job.returns) == job.accepted.total:
                self._end(job, "done")
        elif entry in self.open:
            self._replace(entry, [entry.episodes], 0)

    def _plan(self, job, tasks):
        self.open += [Entry(job, episodes) for episodes in tasks]
        job.planned = tasks[-1].stop

    def _replace(self, entry, parts, losses):
        self.open.remove(entry)
        self.open += [Entry(entry.job, part, losses) for part in parts]

    def _end(self, job, ending):
        job.ending = ending
        self.open = [entry for entry in self.open if entry.job is not job]


def test_the_scripts_agree_with_the_model_in_any_order(cluster):
    store, redis = Store(cluster.redis_url), cluster.redis_client()
    thorough = settings(
        max_examples=80,
        stateful_step_count=60,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Queue(store, redis), settings=thorough)
