"""Jobs, on a pool of workers."""

import functools
import itertools
import os
import secrets
import sys
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

import numpy as np

from evalfleet.analysis.scores import score_of
from evalfleet.client.embedded.registry import MemoryRegistry
from evalfleet.client.embedded.run import Run
from evalfleet.code.reloads import Reloads
from evalfleet.processes.allocator import keep_buffers
from evalfleet.spec import limits
from evalfleet.spec import weights as spec_weights
from evalfleet.spec.errors import EvalfleetError, FleetFullError
from evalfleet.spec.job import AcceptedJob, check_stoppable
from evalfleet.spec.models import Reference, is_superseded
from evalfleet.spec.options import DEFAULT_POOL, JobSpec
from evalfleet.spec.planning import Planner, split, time_limit, window
from evalfleet.spec.report import Rejection, shortened
from evalfleet.spec.result import Result
from evalfleet.spec.status import (
    MORE_URGENT,
    EvaluatorStatus,
    FleetStatus,
    JobStatus,
    PoolStatus,
    State,
    about_failures,
    no_such_job,
)
from evalfleet.spec.weights import NO_WEIGHTS, Matrix
from evalfleet.workers import Ending, WorkerConfig, WorkerPool, WorkItem

PROGRESS_INTERVAL = 0.1
MOST_RESTARTS = 10
_NO_MATRIX = np.empty((0, 0), np.float32)


class Embedded:
    """Its workers serve every pool."""

    def __init__(self, config: WorkerConfig) -> None:
        keep_buffers()
        self.owner_pid = os.getpid()  # A fork copies none of the threads that feed the workers.
        self.registry, self.env_modules = MemoryRegistry(), config.env_modules
        self._pool = WorkerPool(config)
        self._planner, self._reloads = Planner(), Reloads()
        self._reloads.count([*sys.modules])
        self.sends_ids = bool(config.count and not config.env_modules)
        self._lock = threading.RLock()
        self._active: dict[str, Run] = {}
        self._finished: OrderedDict[str, Run] = OrderedDict()
        self._delivered: OrderedDict[str, float] = OrderedDict()  # When each was last fetched

    def submit(self, spec: JobSpec, weights: Matrix | Reference | None) -> str:
        version = None
        if isinstance(weights, Reference):
            version = self.registry.fetch(weights)
            spec, weights = replace(spec, policy=version.policy), version.weights[None]
        named = NO_WEIGHTS if weights is None else spec_weights.name(weights)
        job = AcceptedJob(secrets.token_hex(10), spec, named, version.reference if version else "")
        run = Run(job, _NO_MATRIX if weights is None else weights, version)
        with self._lock:
            run.reloads = self._reloads.count([*sys.modules] if spec.code else self.env_modules)
            queued = job.total + sum(other.job.total for other in self._active.values())
            if len(self._active) >= limits.QUEUED_JOBS or queued > limits.QUEUED_EPISODES:
                raise FleetFullError(limits.QUEUE_FULL)
            for old in list(self._active.values()) if spec.supersede else ():
                if not old.has_begun and is_superseded(old.job, job):
                    self._finish(old, "cancelled", f"superseded by {job.model}")
            self._active[job.id] = run
            if spec.deadline:
                run.alarm = threading.Timer(spec.deadline, self._finish, (run, "overdue"))
                run.alarm.daemon = True
                run.alarm.start()
            self._refill(run)
        return job.id

    def submit_and_linger(
        self, spec: JobSpec, weights: Matrix | Reference | None
    ) -> tuple[str, None]:
        return self.submit(spec, weights), None

    def wait(
        self, job_id: str, timeout: float | None, on_status: Callable[[JobStatus], None]
    ) -> tuple[JobStatus, Result | None]:
        run = self._find(job_id)
        give_up = time.monotonic() + (1e9 if timeout is None else timeout)
        while not run.finished.is_set():
            on_status(self._explained(run))
            if (left := give_up - time.monotonic()) <= 0 and not (
                now := self._explained(run)
            ).finished:
                return now, None
            run.finished.wait(min(left, PROGRESS_INTERVAL))
        return self._ending(run)

    def watch(self, job_id: str, on_end: Callable[[tuple[JobStatus, Result | None]], None]) -> None:
        run = self._find(job_id)
        with self._lock:
            if not run.status.finished:
                return run.watchers.append(lambda: on_end(self._ending(run)))
        return on_end(self._ending(run))

    def get_job(self, job_id: str) -> JobStatus:
        return self._explained(self._find(job_id))

    def stop(self, job_id: str) -> None:
        run = self._find(job_id)
        check_stoppable(run.job)
        with self._lock:
            run.enough = run.stopped = True
            if run.is_complete:
                self._finish(run, "done")

    def cancel(self, job_id: str) -> JobStatus:
        run = self._find(job_id)
        self._finish(run, "cancelled")
        return run.status

    def jobs(self, limit: int) -> list[JobStatus]:
        with self._lock:
            finished = (run for run in reversed(self._finished.values()) if run.job.total)
            runs = itertools.chain(reversed(self._active.values()), finished)
            return [self._explained(run) for run in itertools.islice(runs, limit)]

    def status(self) -> FleetStatus:
        with self._lock:
            runs = list(self._active.values())
            started = [item.started for run in runs for item in run.items]
        pool = PoolStatus(
            name=DEFAULT_POOL,
            workers=self._pool.size,
            jobs=len(runs),
            episodes=sum(run.status.episodes_total - run.status.episodes_done for run in runs),
            tasks_waiting=started.count(False),
            tasks_running=started.count(True),
        )
        evaluator = EvaluatorStatus(
            id="local",
            pools=(pool.name,),
            workers=pool.workers,
            tasks=pool.tasks_running,
            software=self._pool.software,
        )
        return FleetStatus(evaluators=(evaluator,), pools=(pool,))

    def usage(self, since: object, until: object) -> NoReturn:
        raise EvalfleetError("a service keeps usage, and a fleet from local() does not")

    def history(self, query: object) -> NoReturn:
        raise EvalfleetError("a service keeps a history, and a fleet from local() does not")

    def close(self) -> None:
        with self._lock:
            for run in list(self._active.values()):
                self._finish(run, "cancelled")
        self._pool.close()

    def _ending(self, run: Run) -> tuple[JobStatus, Result | None]:
        self._note_delivery(run.job.id)
        if run.status.state != "done" or not run.job.total:
            return run.status, None
        return run.status, run.result()

    def _find(self, job_id: str) -> Run:
        with self._lock:
            if run := self._active.get(job_id) or self._finished.get(job_id):
                return run
        raise no_such_job(job_id)

    def _explained(self, run: Run) -> JobStatus:
        with self._lock:
            status, started = run.status, [item for item in run.items if item.started]
        why = next((f"held up: {at}" for item in started if (at := item.activity.stall)), "")
        if not (started or status.finished) and self._pool.runs_more_urgent(run.job.spec.priority):
            why = MORE_URGENT
        return replace(status, message=why) if why else status

    def _refill(self, run: Run) -> None:
        for task in self._planner.plan(
            run.job, run.planned, len(run.items), self._pool.size, run.status.episodes_total
        ):
            run.planned = task.stop
            self._enqueue(run, task)

    def _enqueue(self, run: Run, task: range) -> None:
        job, rows = run.job, run.job.rows_of(task)
        batch = job.batch(task, run.weights[rows.start : rows.stop], time_limit(self._pool.size))
        batch = replace(batch, reloads=run.reloads) if run.reloads else batch
        item = WorkItem(
            job.id, batch, job.spec.priority, functools.partial(self._commit, run, task)
        )
        run.items.add(item)
        self._pool.submit(item)

    def _commit(self, run: Run, task: range, item: WorkItem, report: Ending) -> None:
        if isinstance(report, BaseException):
            report = Rejection(shortened(str(report) or repr(report)))
        with self._lock:
            if item not in run.items:
                return
            run.items.remove(item)
            if isinstance(report, Rejection):
                return self._finish(run, "invalid", report.reason)
            if run.status.software not in ("", report.software):
                return self._keep_to_one_software(run, task)
            self._planner.learn(run.job, report)
            run.record(task, report)
            if run.is_complete:
                return self._finish(run, "done")
            if rest := task[len(report.outcomes) :]:
                room = max(window(self._pool.size) - len(run.items), 1)
                for part in split(
                    rest, min(self._planner.cut(run.job, rest, self._pool.size), room)
                ):
                    self._enqueue(run, part)
            self._refill(run)

    def _keep_to_one_software(self, run: Run, task: range) -> None:
        if run.status.software == self._pool.software:
            return self._enqueue(run, task)
        if run.restarts == MOST_RESTARTS:
            reason = f"env_modules: they changed more than {MOST_RESTARTS} times while the job ran"
            return self._finish(run, "invalid", reason)
        run.begin_again()
        return self._refill(run)

    def _finish(self, run: Run, state: State, message: str = "") -> None:
        with self._lock:
            if run.status.finished:
                return
            message = message or about_failures(state, run.status.episodes_failed, run.failure)
            run.status = replace(run.status, state=state, message=message)
            self._finished[run.job.id] = self._active.pop(run.job.id)
            run.weights, run.expiry = _NO_MATRIX, time.monotonic() + limits.RETENTION_SECONDS
            while (oldest := next(iter(self._finished.values()))).expiry < time.monotonic():
                del self._finished[oldest.job.id]
            if state != "done":
                run.parts.clear()
            elif run.version and (
                score := score_of(run.job, run.version, run.result(), run.status.create_time)
            ):
                self.registry.add_score(score)
            run.version = None  # It holds the weights.
            if run.job.spec.code:
                run.job = replace(run.job, spec=run.job.spec.with_code(lambda _: b""))
            run.drop_items()
            if run.alarm:
                run.alarm.cancel()
            run.finished.set()
            while run.watchers:
                run.watchers.pop()()

    def _note_delivery(self, job_id: str) -> None:
        with self._lock:
            now = self._delivered[job_id] = time.monotonic()
            self._delivered.move_to_end(job_id)
            while len(self._delivered) > limits.DELIVERED_JOBS:
                oldest, fetched = next(iter(self._delivered.items()))
                if now - fetched < limits.DELIVERED_SECONDS:
                    break
                del self._delivered[oldest]
                self._finished.pop(oldest, None)
