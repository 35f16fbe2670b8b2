"""One job of an embedded fleet."""

import math
import threading
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime

from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.models import ModelVersion
from evalfleet.spec.planning import expected_episodes
from evalfleet.spec.report import Outcomes, Report
from evalfleet.spec.result import Result, assemble
from evalfleet.spec.status import JobStatus
from evalfleet.spec.weights import Matrix
from evalfleet.workers import WorkItem


class Run:
    """Its owner holds a lock around every change.

    Attributes:
        enough: Whether the episodes that have ended with no gap before them are to be the result.
    """

    def __init__(self, job: AcceptedJob, weights: Matrix, version: ModelVersion | None) -> None:
        self.job, self.weights, self.version = job, weights, version
        self._at_start = self.status = JobStatus(
            id=job.id,
            state="queued",
            env=job.spec.env,
            pool=job.spec.pool,
            priority=job.spec.priority,
            create_time=datetime.now(UTC),
            model=job.model,
            candidates=job.candidates,
            num_params=job.num_params,
            episodes_total=expected_episodes(job.total, job.spec.steps, 0, 0),
            weights_digest=job.digest,
        )
        self.planned = self.reloads = self.restarts = 0
        self.items: set[WorkItem] = set()
        self.parts: dict[int, Outcomes] = {}
        self.enough = self.stopped = False
        self.failure = ""  # The cause of one of its failed episodes
        self.finished = threading.Event()
        self.watchers: list[Callable[[], None]] = []
        self.alarm: threading.Timer | None = None
        self.expiry = math.inf
        self._gapless = self._gapless_steps = 0

    @property
    def has_begun(self) -> bool:
        return bool(self.parts) or any(item.started for item in self.items)

    @property
    def is_complete(self) -> bool:
        return self._gapless == self.job.total or (self.enough and self._gapless > 0)

    def drop_items(self) -> None:
        while self.items:
            self.items.pop().wanted = False

    def begin_again(self) -> None:
        self.drop_items()
        self.parts.clear()
        self.planned = self._gapless = self._gapless_steps = 0
        self.enough, self.failure, self.restarts = self.stopped, "", self.restarts + 1
        message = "running again from its start, since a new worker has found other software"
        self.status = replace(self._at_start, message=message)

    def record(self, task: range, report: Report) -> None:
        spec, outcomes = self.job.spec, report.outcomes
        self.parts[task.start], self.failure = outcomes, self.failure or outcomes.first_cause
        while part := self.parts.get(self._gapless):
            self._gapless += len(part)
            self._gapless_steps += part.steps
            if spec.open_ended and (part.failed or self._gapless_steps >= (spec.steps or math.inf)):
                self.enough = True
        done, steps = self.status.episodes_done + len(outcomes), self.status.steps + outcomes.steps
        self.status = replace(
            self.status,
            state="running",
            episodes_total=expected_episodes(self.job.total, spec.steps, done, steps),
            episodes_done=done,
            episodes_failed=self.status.episodes_failed + outcomes.failed,
            steps=steps,
            num_params=report.num_params,
            engine=report.engine,
            device=report.device,
            software=report.software,
            warning=report.warning,
            fallback=report.fallback,
            spaces_json=report.spaces_json,
        )

    def result(self) -> Result:
        parts = (pair for pair in self.parts.items() if pair[0] < max(self._gapless, 1))
        return assemble(self.job.spec, Outcomes.joined(parts, self._gapless), self.status)
