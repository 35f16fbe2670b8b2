"""A job's life: accepted, cut into tasks, committed, finished."""

import functools
import json
import math
import secrets
from collections.abc import Sequence
from typing import NamedTuple

from evalfleet.spec import limits, software
from evalfleet.spec.errors import FleetFullError
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.models import conditions_of
from evalfleet.spec.planning import split, time_limit, window
from evalfleet.spec.report import Outcomes, Report
from evalfleet.spec.result import Result, assemble
from evalfleet.spec.status import no_such_job
from evalfleet.spec.weights import Matrix
from evalfleet.store import code, keys, stored_outcomes, weights
from evalfleet.store.connection import Connection
from evalfleet.store.definitions import WEIGHTS_FIELD, Definitions, payload
from evalfleet.store.progress import Progress
from evalfleet.store.queue import Task
from evalfleet.store.quotas import QuotaError, Quotas
from evalfleet.store.result_parts import ResultParts
from evalfleet.store.sockets import Argument
from evalfleet.v1 import report_service_pb2
from evalfleet.wire import reports, specs

LONGEST_CONDITIONS = 600


class Submitter(NamedTuple):
    """Who submits a job. With no `earlier` jobs known, the client counts as having many open.

    Attributes:
        earlier: The ids of the client's last job and of one several before it, each of which is
            empty if there is none.
    """

    who: str = ""
    earlier: tuple[str, str] | None = None


_UNKNOWN = Submitter()


class Jobs:
    """A call that names a job which is not stored raises JobNotFoundError."""

    def __init__(self, connection: Connection, parts: ResultParts, quotas: Quotas) -> None:
        self._redis, self._parts, self._quotas = connection, parts, quotas
        self._caller = secrets.token_hex(8)
        self._definitions = Definitions(connection)
        self.get, self.unpack = self._definitions.get, self._definitions.unpack

    def submit(
        self,
        job: AcceptedJob,
        matrix: Matrix | None,
        tasks: list[range],
        retention: float,
        watch: bool = False,
        workers: int = 1,
        pin: str = "",
        by: Submitter = _UNKNOWN,
    ) -> Progress:
        """Accept the job, unless it has been. `matrix` is None if the weights were uploaded.

        `watch` is as in `poll`. With no `pin`, the job takes the software that first claims it.
        """
        fields = {
            "env": job.spec.env,
            "pool": job.spec.pool,
            "priority": job.spec.priority,
            "digest": job.weights.digest,
            "full_digest": job.digest,
            "candidates": job.candidates,
            "rows": job.weights.candidates,
            "num_params": job.num_params,
            "total": job.total,
            "retention": math.ceil(retention * 1000),
            "limit": str(time_limit(workers)),
            "who": by.who,
            "conditions": job.spec.derived(conditions_of)[:LONGEST_CONDITIONS],
        }
        if by.earlier:
            fields["crowd"] = window(workers)
        if pin:
            fields["pin"] = pin
        if job.spec.deadline:
            fields["deadline"] = math.ceil(job.spec.deadline * 1000)
        if job.model:
            fields["model"] = job.model
        if job.spec.open_ended:
            fields["gapless"] = 0
        if job.spec.steps:
            fields["budget"] = job.spec.steps
        if watch:
            fields["watcher"] = self._caller
        spec = specs.encode(job.spec)
        carried = payload(job, spec, matrix, len(tasks))
        upload = weights.Staging(None if WEIGHTS_FIELD in carried[-2:-1] else matrix)
        accept = functools.partial(
            self._redis.script,
            "job/submit",
            [*keys.of_job(job), upload.key],
            job.id,
            spec,
            json.dumps(fields),
            _bounds(tasks),
            limits.QUEUED_JOBS,
            limits.QUEUED_EPISODES,
            upload.count,
            *(by.earlier or ("", "")),
            *carried,
            self._caller,
        )
        try:
            outcome, values = self._quotas.within(
                job.tenant, functools.partial(accept, after=upload.removal), upload.writes
            )
        except QuotaError:
            raise
        except FleetFullError:
            outcome, values = accept()  # It may be a repeat, which needs no room.
            if outcome not in (b"accepted", b"repeated", b"full"):
                raise
        if outcome == b"full":
            raise FleetFullError(limits.QUEUE_FULL)
        if outcome == b"no-weights":
            raise weights.expired(job.weights.digest)
        if outcome == b"no-code":
            digests = [*dict.fromkeys(one.digest for one in job.spec.code)]
            stored = self._redis.commands(
                ("EXISTS", keys.code(digest, job.tenant)) for digest in digests
            )
            missing = [digest for digest, found in zip(digests, stored, strict=True) if not found]
            raise code.expired(missing or digests)  # Another client may just have sent it.
        self._definitions.remember(job, spec)
        return Progress(job.id, values, outcome.decode())

    def poll(self, job: AcceptedJob, watch: bool = False) -> Progress:
        """With `watch`, its end reaches this process's `Events`, unless this process ends it."""
        return self._change("poll", job, int(watch))

    def extend(self, job: AcceptedJob, tasks: list[range], workers: int = 1) -> Progress:
        return self._change("extend", job, _bounds(tasks), time_limit(workers))

    def cancel(self, job: AcceptedJob) -> Progress:
        return self._change("cancel", job)

    def stop(self, job: AcceptedJob) -> Progress:
        return self._change("stop", job)

    def supersede(self, job: AcceptedJob, message: str) -> Progress:
        return self._change("supersede", job, message)

    def commit(
        self, job: AcceptedJob, task: Task, report: Report, parts: int = 1, workers: int = 1
    ) -> Progress:
        """What an overrun has left goes back as up to `parts` tasks."""
        outcomes = report.outcomes
        packed = reports.encode_outcomes(
            outcomes, report_service_pb2.Outcomes()
        ).SerializeToString()
        return self._change(
            "commit",
            job,
            *(*_attempt(task), task.episodes.start + len(outcomes)),
            *(self._parts.keep(job.id, packed), len(packed)),
            *(outcomes.failed, outcomes.first_cause, outcomes.steps, report.seconds),
            report.worker_seconds or report.seconds,
            " ".join(map(repr, outcomes.count_sum_least_most)),
            *(report.engine, software.tag(report.device, report.software), report.software),
            *(report.num_params, report.warning, report.fallback, report.spaces_json),
            *(limits.RESULT_BYTES, parts, window(workers)),
        )

    def reject(
        self, job: AcceptedJob, task: Task, reason: str, by: str = "", others: Sequence[str] = ()
    ) -> Progress:
        """Refused `by` one software, the job moves to the first of the `others` that has not."""
        return self._change("reject", job, *_attempt(task), reason, by, *others)

    def try_faster(
        self, job: AcceptedJob, task: Task, slow: str, largest: str, others: list[str]
    ) -> Progress:
        return self._change("try_faster", job, *_attempt(task), slow, largest, *others)

    def move(self, job: AcceptedJob, gone: str, *others: str) -> Progress:
        return self._change("move", job, gone, *others)

    def offer_copies(self, job: AcceptedJob, pin: str, each: float, spare: float) -> int:
        """Offer tasks that have taken `each` s an episode and `spare` more. Counts new offers."""
        slow = keys.slow_tasks(job.spec.pool, pin)
        return int(self._change("offer_copies", job, slow, each * 1000, spare * 1000).outcome)

    def is_called_off(self, job_id: str) -> bool:
        return self._redis.command("HGET", keys.job(job_id), "state") not in (b"active", b"done")

    def hand_back(self, job: AcceptedJob, task: Task, parts: int = 1) -> bool:
        return self._requeue(job, task, 0, split(task.episodes, parts), task.losses)

    def take_back(self, job: AcceptedJob, task: Task, lease: float, parts: list[range]) -> bool:
        """Requeue a task as `parts`, if its lease has still run out."""
        return self._requeue(job, task, lease, parts, task.losses + 1)

    def result(self, job: AcceptedJob, done: Progress) -> Result:
        return assemble(job.spec, self.outcomes(job, done.gapless, done.results), done.status)

    def outcomes(
        self, job: AcceptedJob, count: int | None = None, at_hand: Sequence[bytes] = ()
    ) -> Outcomes:
        """A done job's first episodes, or all of them."""
        count = job.total if count is None else count
        return stored_outcomes.read(self._redis, self._parts, job.id, count, at_hand)

    def _requeue(
        self, job: AcceptedJob, task: Task, idle: float, parts: list[range], losses: int
    ) -> bool:
        arguments = (*_attempt(task), round(idle * 1000), _bounds(parts), losses, task.engine)
        return self._change("requeue", job, *arguments).outcome == "requeued"

    def _change(self, script: str, job: AcceptedJob, *more: Argument) -> Progress:
        outcome, values, *results = self._redis.script(
            f"job/{script}", keys.of_job(job), job.id, *more, self._caller
        )
        if values[0] is None:
            raise no_such_job(job.id)
        return Progress(job.id, values, outcome.decode(), *results)


def _attempt(task: Task) -> tuple[str, int, int]:
    return task.attempt, task.episodes.start, task.episodes.stop


def _bounds(tasks: Sequence[range]) -> str:
    return json.dumps([tasks[0].start, *(task.stop for task in tasks)])
