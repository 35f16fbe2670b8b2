"""The scheduler's metrics. Counters are its own share; gauges describe the whole fleet."""

import functools
from collections.abc import Callable, Collection, Iterator
from typing import TypeVar, get_args

import grpc
from prometheus_client import REGISTRY, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector

from evalfleet.scheduler.access import Access
from evalfleet.scheduler.status import fleet_status
from evalfleet.scheduler.tenant_metrics import TenantMetrics
from evalfleet.spec.accounts import ENDINGS
from evalfleet.spec.errors import EvalfleetError
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.options import EngineName
from evalfleet.spec.report import KINDS, Report, kind_of
from evalfleet.store import Progress, Store

Series = TypeVar("Series", Counter, Histogram)

OTHER_POOL = "_other"
MOST_UNSERVED_POOLS = 20

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_POOL_GAUGES = {
    "jobs": ("backlog_jobs", "Unfinished jobs."),
    "episodes": ("backlog_episodes", "Episodes of unfinished jobs that have not ended."),
    "work_seconds": ("backlog_work_seconds", "Worker-seconds that the backlog should take."),
    "wait_seconds": ("backlog_age_seconds", "Age of the oldest waiting task."),
    "workers": ("pool_workers", "Workers of live evaluators."),
}


class Metrics(Collector):
    """`pools` have their series from the start, so that a first event shows as a rise."""

    def __init__(self, store: Store, access: Access, pools: Collection[str]) -> None:
        self._store = store
        self.pools = pools
        self.tenants = TenantMetrics(store, access, pools)
        self.retries = Counter("evalfleet_task_retries", "Tasks put back in the queue.", ["cause"])
        self.moves = Counter(
            "evalfleet_job_moves", "Jobs that began again on other software.", ["cause"]
        )
        self.copies = Counter("evalfleet_task_copies", "Slow tasks offered to idle evaluators.")
        self.calls = _by_labels(
            Histogram(
                "evalfleet_rpc_duration_seconds",
                "Time spent in gRPC calls.",
                ["method", "code"],
                buckets=_SECONDS,
            )
        )
        self._episodes = _counter("evalfleet_episodes", "Episodes committed.", "pool", "engine")
        self._steps = _counter("evalfleet_steps", "Steps committed.", "pool", "engine")
        self._failures = _counter("evalfleet_episode_failures", "Failed episodes.", "pool", "cause")
        self._jobs = _counter("evalfleet_jobs", "Finished jobs.", "pool", "state")
        self._durations = _by_labels(
            Histogram(
                "evalfleet_job_duration_seconds",
                "Time from a job's acceptance until it is done.",
                ["pool"],
                buckets=(*_SECONDS[2:], 300, 1800, 7200),
            )
        )
        self._start_series()
        REGISTRY.register(self)

    def count_commit(self, job: AcceptedJob, report: Report) -> None:
        pool, outcomes = job.spec.pool, report.outcomes
        self.tenants.count_time(job.tenant, pool, report.worker_seconds or report.seconds)
        if not len(outcomes):
            return
        self._episodes(pool, report.engine or "none").inc(len(outcomes))
        self._steps(pool, report.engine or "none").inc(outcomes.steps)
        kinds = [kind_of(cause) for cause in outcomes.causes.values()] or ["error"]
        # Past the causes that a task keeps, its failures count as of the last kind.
        for failure in range(outcomes.failed):
            self._failures(pool, kinds[min(failure, len(kinds) - 1)]).inc()

    def count_finish(self, pool: str, job: Progress) -> None:
        self._jobs(pool, job.status.state).inc()
        if job.status.state == "done":
            self._durations(pool).observe(job.lifetime)

    def count_refusal(self, code: grpc.StatusCode) -> None:
        self.calls("refused", code.name).observe(0)

    def describe(self) -> list[Gauge]:
        return []  # Or registering would collect, and Redis may not be there yet.

    def collect(self) -> Iterator[Gauge]:
        try:
            fleet = fleet_status(self._store, self.pools, even_if_empty=True)
        except EvalfleetError:
            fleet = None
        yield Gauge("evalfleet_redis_up", "Whether Redis answers.", fleet is not None)
        yield from self.tenants.of_file()
        if fleet is None:  # Each further question to a silent Redis would take a timeout.
            return
        yield from self.tenants.of_store()
        yield Gauge("evalfleet_redis_memory_bytes", "Redis's memory.", fleet.redis_memory)
        limit = fleet.redis_memory_limit
        yield Gauge("evalfleet_redis_memory_limit_bytes", "Redis's maxmemory, or 0.", limit)
        known = [pool for pool in fleet.pools if pool.workers or pool.name in self.pools]
        pools = known + [pool for pool in fleet.pools if pool not in known][:MOST_UNSERVED_POOLS]
        for field, (name, meaning) in _POOL_GAUGES.items():
            gauge = Gauge(f"evalfleet_{name}", meaning, labels=["pool"])
            for pool in pools:
                gauge.add_metric([pool.name], getattr(pool, field))
            yield gauge
        tasks = Gauge("evalfleet_backlog_tasks", "Tasks in the queue.", labels=["pool", "state"])
        for pool in pools:
            tasks.add_metric([pool.name, "waiting"], pool.tasks_waiting)
            tasks.add_metric([pool.name, "running"], pool.tasks_running)
        yield tasks
        kinds = Gauge("evalfleet_pool_software", "Kinds of software in a pool.", labels=["pool"])
        stalled = Gauge("evalfleet_stalled_tasks", "Tasks stuck in one step.", labels=["pool"])
        for pool in known:
            own = [one for one in fleet.evaluators if pool.name in one.pools]
            kinds.add_metric([pool.name], len({one.software for one in own}))
            stalled.add_metric([pool.name], pool.tasks_stalled)
        yield from (kinds, stalled)

    def _start_series(self) -> None:
        for cause in ("lease_expired", "other_engine", "other_software", "overran"):
            self.retries.labels(cause)
        for cause in ("software_gone", "refused", "slower_engine"):
            self.moves.labels(cause)
        for pool in self.pools:
            self._durations(pool)
            for engine in set(get_args(EngineName)) - {"auto"}:
                self._episodes(pool, engine)
                self._steps(pool, engine)
            for kind in KINDS:
                self._failures(pool, kind)
            for state in ENDINGS:
                self._jobs(pool, state)


def _by_labels(metric: Series) -> Callable[..., Series]:
    """`labels` takes longer than the counting does."""
    return functools.cache(metric.labels)


def _counter(name: str, meaning: str, *labels: str) -> Callable[..., Counter]:
    return _by_labels(Counter(name, meaning, labels))
