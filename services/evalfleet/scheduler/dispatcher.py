"""Keeps each job's window of tasks full, and commits what comes back."""

import contextlib
import logging
from dataclasses import replace

from cachetools import LRUCache

from evalfleet.scheduler.call import Call
from evalfleet.scheduler.census import Census
from evalfleet.scheduler.clients import Clients
from evalfleet.scheduler.metrics import OTHER_POOL, Metrics
from evalfleet.scheduler.placement import Placement
from evalfleet.spec import limits
from evalfleet.spec.errors import InvalidJobError, JobNotFoundError
from evalfleet.spec.job import AcceptedJob, check_stoppable
from evalfleet.spec.models import is_superseded
from evalfleet.spec.planning import Planner, is_time_to_refill
from evalfleet.spec.report import Rejection, Report
from evalfleet.spec.software import UNSTATED, id_of
from evalfleet.spec.status import JobStatus
from evalfleet.spec.weights import Matrix
from evalfleet.store import Progress, Store, Task
from evalfleet.store.evaluators import LiveEvaluator
from evalfleet.store.jobs import Submitter

log = logging.getLogger(__name__)

# In a busy fleet a window empties as fast as it is filled, and one caller would never be done.
# After any refill, its own or another's, there are tasks whose commits will make the next.
MOST_REFILLS = 3
# Near a job's end a task is slow once it has taken so many times its estimate, and this much more.
SLOW_FACTOR, SLOW_SECONDS = 1.5, 0.1


class Dispatcher:
    """What it remembers may be lost: it only sizes tasks, and says where to try them first."""

    def __init__(self, store: Store, metrics: Metrics, retention: float) -> None:
        self._metrics = metrics
        self._store = store
        self.retention = retention
        self._planner = Planner()
        self._clients = Clients()
        self._census, self._placement = Census(), Placement()
        self._logged: LRUCache[str, str] = LRUCache(limits.QUEUED_JOBS)  # Why each job last waited

    def count_workers(self) -> list[LiveEvaluator]:
        evaluators = self._store.evaluators.live()
        self._census = Census(evaluators)
        return evaluators

    def workers_of(self, pool: str) -> int:
        return self._census.workers_of(pool)

    def submit(
        self, job: AcceptedJob, matrix: Matrix | None, call: Call, watch: bool = False
    ) -> Progress:
        if not self.workers_of(job.spec.pool):
            self.count_workers()
        workers = self.workers_of(job.spec.pool)
        tasks = self._planner.plan(job, 0, 0, workers)
        pin = self._placement.first_choice(job, self._census.software_of(job.spec.pool))
        by, jobs = (
            Submitter(call.caller.who, self._clients.earlier_jobs(call.peer)),
            self._store.jobs,
        )
        progress = jobs.submit(job, matrix, tasks, self.retention, watch, workers, pin, by)
        if progress.outcome == "accepted":
            self._clients.add(call.peer, job.id)
        call.audit("job accepted", job=job.id, env=job.spec.env, episodes=job.total)
        if job.spec.supersede:
            self._supersede_with(job)
        return progress

    def report(self, job: AcceptedJob, task: Task, ending: Report | Rejection) -> bool:
        """Gives whether the report counted."""
        if isinstance(ending, Rejection):
            progress = self._reject(job, task, ending)
        else:
            progress = self._try_faster(job, task, ending) or self._commit(job, task, ending)
        if progress.outcome in ("other-engine", "other-software"):
            self._metrics.retries.labels(progress.outcome.replace("-", "_")).inc()
        self._noted(progress)
        if is_time_to_refill(progress.open_tasks, self.workers_of(job.spec.pool)):
            self.refill(job, progress)
        return progress.outcome == "committed"

    def poll(self, job: AcceptedJob, watch: bool = False) -> Progress:
        """Also ends the job if it is overdue."""
        return self._noted(self._store.jobs.poll(job, watch))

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
        self._log_wait(progress.status)
        if progress.pin and self._has_gone(job, progress.pin):
            others = self._placement.ranked(job, self._census.software_of(job.spec.pool))
            moved = self._store.jobs.move(job, progress.pin, *others)
            progress = self._noted(self._note_move(moved, "software_gone"))
        self.refill(job, progress)
        self._offer_copies(job, progress)

    def refill(self, job: AcceptedJob, progress: Progress) -> None:
        workers = self.workers_of(job.spec.pool)
        for _ in range(MOST_REFILLS):
            if progress.finished:
                return
            tasks = self._planner.plan(
                job, progress.planned, progress.open_tasks, workers, progress.expected_episodes
            )
            if not tasks:
                return
            progress = self._store.jobs.extend(job, tasks, workers)

    def explained(self, status: JobStatus) -> JobStatus:
        """With the reason why it waits, if it does."""
        why = "" if status.finished else self._census.why_waiting(status)
        return replace(status, message=why) if why else status

    def _commit(self, job: AcceptedJob, task: Task, report: Report) -> Progress:
        self._planner.learn(job, report)
        workers, rest = self.workers_of(job.spec.pool), task.episodes[len(report.outcomes) :]
        parts = self._planner.cut(job, rest, workers) if rest else 0
        progress = self._store.jobs.commit(job, task, report, parts, workers)
        if progress.outcome == "committed":
            self._metrics.count_commit(job, report)
            if report.engine:
                self._placement.learn(job, id_of(report.software), report.engine)
            if rest:
                self._metrics.retries.labels("overran").inc()
        return progress

    def _try_faster(self, job: AcceptedJob, task: Task, report: Report) -> Progress | None:
        live = self._census.software_of(job.spec.pool)
        if len(live) < 2 or job.spec.engine != "auto" or report.engine in ("", "compiled"):
            return None
        others = self._placement.maybe_faster(job, slow := id_of(report.software), live)
        larger = [one for one, size in live.most_common() if one != UNSTATED and size > live[slow]]
        if not (others or larger):
            return None
        self._placement.learn(job, slow)
        progress = self._store.jobs.try_faster(job, task, slow, "".join(larger[:1]), others)
        return self._note_move(progress, "slower_engine") if progress.outcome == "moved" else None

    def _reject(self, job: AcceptedJob, task: Task, rejection: Rejection) -> Progress:
        if not rejection.software:
            return self._store.jobs.reject(job, task, rejection.reason)
        self.count_workers()  # An evaluator that has only just come may be the one that can run it.
        by, live = id_of(rejection.software), self._census.software_of(job.spec.pool)
        others = self._placement.ranked(job, live)
        progress = self._store.jobs.reject(job, task, rejection.reason, by, others)
        if progress.outcome == "moved":
            self._placement.learn(job, by)
        return self._note_move(progress, "refused")

    def _has_gone(self, job: AcceptedJob, pin: str) -> bool:
        pool = job.spec.pool
        if self._placement.has_gone(pool, pin, self._census.software_of(pool)):
            self.count_workers()  # In a large fleet the last count may be older than the software.
            return pin not in self._census.software_of(pool)
        return False

    def _offer_copies(self, job: AcceptedJob, progress: Progress) -> None:
        status = progress.status
        is_ending = progress.planned >= status.episodes_total and not status.finished
        if not is_ending or progress.pin in ("", UNSTATED):
            return
        if status.episodes_done:
            each: float | None = progress.run_seconds / status.episodes_done
        else:
            each = self._planner.seconds_an_episode(job)
        if each is not None:
            offers = self._store.jobs.offer_copies(
                job, progress.pin, SLOW_FACTOR * each, SLOW_SECONDS
            )
            self._metrics.copies.inc(offers)

    def _log_wait(self, status: JobStatus) -> None:
        if (why := self._census.why_waiting(status)) and why != self._logged.get(status.id):
            self._logged[status.id] = why
            level = logging.INFO if why.startswith("waiting behind") else logging.WARNING
            log.log(level, "job waits", extra={"job": status.id, "reason": why})

    def _note_move(self, progress: Progress, cause: str) -> Progress:
        if progress.outcome == "moved":
            self._metrics.moves.labels(cause).inc()
            facts = {"job": progress.status.id, "cause": cause, "software": progress.pin}
            log.info("job begins again on other software", extra=facts)
        return progress

    def _supersede_with(self, new: AcceptedJob) -> None:
        jobs = self._store.jobs
        for progress in self._store.listings.active(new.tenant):
            if progress.status.model and progress.status.state == "queued":
                with contextlib.suppress(JobNotFoundError, InvalidJobError):
                    if is_superseded(old := jobs.get(progress.status.id), new):
                        self._noted(jobs.supersede(old, f"superseded by {new.model}"))

    def _noted(self, progress: Progress) -> Progress:
        """Count, announce and log a job's end, if it is this change that ended it."""
        if progress.finished and progress.outcome not in ("seen", "stale"):
            status = progress.status
            # Clients choose a job's pool, so only one that is served may become a label.
            known = self.workers_of(status.pool) or status.pool in self._metrics.pools
            self._metrics.count_finish(status.pool if known else OTHER_POOL, progress)
            self._store.events.announce(status.id, progress)
            facts = {"state": status.state, "steps": status.steps, "failed": status.episodes_failed}
            log.info("job finished", extra={"job": status.id, **facts, "reason": status.message})
        return progress
