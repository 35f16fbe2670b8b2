"""Keeps each job's window of tasks full, and commits what comes back."""

import contextlib
import logging
from collections import Counter, deque
from dataclasses import replace

from evalfleet.scheduler.metrics import OTHER_POOL, Metrics
from evalfleet.spec import limits
from evalfleet.spec.errors import InvalidJobError, JobNotFoundError
from evalfleet.spec.job import AcceptedJob, check_stoppable
from evalfleet.spec.models import is_superseded
from evalfleet.spec.planning import Planner, is_time_to_refill
from evalfleet.spec.report import Rejection, Report
from evalfleet.spec.status import EvaluatorStatus, JobStatus
from evalfleet.spec.weights import Matrix
from evalfleet.store import Progress, Store, Task

log = logging.getLogger(__name__)

# In a busy fleet a window empties as fast as it is filled, and one caller would never be done.
# After any refill, its own or another's, there are tasks whose commits will make the next.
MOST_REFILLS = 3


class Dispatcher:
    """What it remembers may be lost: costs and worker counts only size tasks.

    Attributes:
        delivered: Jobs whose results have been handed over, for `Maintenance` to note in Redis.
    """

    def __init__(self, store: Store, metrics: Metrics, retention: float) -> None:
        self._metrics = metrics
        self._store = store
        self._retention = retention
        self._planner = Planner()
        self.delivered: deque[str] = deque()
        self._workers: Counter[str] = Counter()

    def count_workers(self) -> list[EvaluatorStatus]:
        evaluators = self._store.evaluators.live()
        workers: Counter[str] = Counter()
        for evaluator in evaluators:
            workers.update(dict.fromkeys(evaluator.pools, evaluator.workers))
        self._workers = workers
        return evaluators

    def workers_of(self, pool: str) -> int:
        return self._workers[pool]

    def submit(self, job: AcceptedJob, matrix: Matrix | None, watch: bool = False) -> Progress:
        if not self.workers_of(job.spec.pool):
            self.count_workers()
        tasks = self._planner.plan(job, 0, 0, self.workers_of(job.spec.pool))
        progress = self._store.jobs.submit(job, matrix, tasks, self._retention, watch)
        log.info("job accepted", extra={"job": job.id, "env": job.spec.env, "episodes": job.total})
        if job.spec.supersede:
            self._supersede_with(job)
        return self._explained(progress)

    def report(self, job: AcceptedJob, task: Task, ending: Report | Rejection) -> bool:
        """Gives whether the report counted."""
        if isinstance(ending, Rejection):
            progress = self._store.jobs.reject(job, task, ending.reason)
        else:
            progress = self._store.jobs.commit(job, task, ending)
            self._planner.learn(job, ending)
            if progress.outcome == "committed":
                self._metrics.count_commit(job.spec.pool, ending)
            elif progress.outcome == "other-engine":
                self._metrics.retries.labels("other_engine").inc()
        self._noted(progress)
        if is_time_to_refill(progress.open_tasks, self.workers_of(job.spec.pool)):
            self.refill(job, progress)
        return progress.outcome == "committed"

    def poll(self, job: AcceptedJob, watch: bool = False) -> Progress:
        """Also ends the job if it is overdue."""
        return self._explained(self._noted(self._store.jobs.poll(job, watch)))

    def stop(self, job: AcceptedJob) -> JobStatus:
        check_stoppable(job)
        return self._noted(self._store.jobs.stop(job)).status

    def cancel(self, job: AcceptedJob) -> JobStatus:
        return self._noted(self._store.jobs.cancel(job)).status

    def take_back(self, job: AcceptedJob, task: Task, lease: float, parts: list[range]) -> None:
        if self._store.jobs.take_back(job, task, lease, parts):
            self._metrics.retries.labels("lease_expired").inc()
            log.warning("a lease ran out", extra={"job": job.id, "losses": task.losses + 1})

    def tend(self, job: AcceptedJob, progress: Progress) -> None:
        """What an unfinished job needs now and then."""
        self.refill(job, progress)

    def refill(self, job: AcceptedJob, progress: Progress) -> None:
        workers = self.workers_of(job.spec.pool)
        for _ in range(MOST_REFILLS):
            if progress.status.finished:
                return
            tasks = self._planner.plan(
                job, progress.planned, progress.open_tasks, workers, progress.status.episodes_total
            )
            if not tasks:
                return
            progress = self._store.jobs.extend(job, tasks)

    def explained(self, status: JobStatus) -> JobStatus:
        if status.finished or self.workers_of(status.pool):
            return status
        return replace(status, message=f"waiting: no live evaluator serves pool {status.pool!r}")

    def _explained(self, progress: Progress) -> Progress:
        status = self.explained(progress.status)
        return progress if status is progress.status else replace(progress, status=status)

    def _supersede_with(self, new: AcceptedJob) -> None:
        jobs = self._store.jobs
        for progress in jobs.active(0, limits.QUEUED_JOBS):
            if progress.status.model and progress.status.state == "queued":
                with contextlib.suppress(JobNotFoundError, InvalidJobError):
                    if is_superseded(old := jobs.get(progress.status.id), new):
                        self._noted(jobs.supersede(old, f"superseded by {new.model}"))

    def _noted(self, progress: Progress) -> Progress:
        """Count, announce and log a job's end, if it is this change that ended it."""
        if (status := progress.status).finished and progress.outcome not in ("seen", "stale"):
            # Clients choose a job's pool, so only one that is served may become a label.
            known = self.workers_of(status.pool) or status.pool in self._metrics.pools
            self._metrics.count_finish(status.pool if known else OTHER_POOL, progress)
            self._store.events.announce(status.id, progress)
            facts = {"state": status.state, "steps": status.steps, "failed": status.episodes_failed}
            log.info("job finished", extra={"job": status.id, **facts, "reason": status.message})
        return progress
