"""A job's life: accepted, cut into tasks, committed, finished, delivered."""

import functools
import json
import math
import secrets
from collections.abc import Iterator, Sequence

from evalfleet.spec import limits
from evalfleet.spec.errors import FleetFullError
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.planning import split
from evalfleet.spec.report import Outcomes, Report
from evalfleet.spec.result import Result, assemble
from evalfleet.spec.status import no_such_job
from evalfleet.spec.weights import Matrix
from evalfleet.store import code, keys, progress, weights
from evalfleet.store.connection import Connection
from evalfleet.store.definitions import Definitions, payload
from evalfleet.store.progress import Progress
from evalfleet.store.queue import Task
from evalfleet.store.sockets import Argument
from evalfleet.v1 import job_pb2, report_service_pb2
from evalfleet.wire import records, reports


class Jobs:
    """A call that names a job which is not stored raises JobNotFoundError."""

    def __init__(self, connection: Connection) -> None:
        self._redis = connection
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
    ) -> Progress:
        """Accept the job, unless it has been. `matrix` is None if the weights were uploaded.

        `watch` is as in `poll`.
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
        }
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
        spec = records.encode(job.spec, job_pb2.JobSpec()).SerializeToString()
        upload = weights.Staging(matrix)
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
            *payload(job, spec, matrix, len(tasks)),
            self._caller,
        )
        try:
            outcome, values = accept(before=upload.writes, after=upload.removal)
        except FleetFullError:
            outcome, values = accept()  # It may be a repeat, which needs no room.
            if outcome in (b"no-weights", b"no-code"):
                raise
        if outcome == b"full":
            raise FleetFullError(limits.QUEUE_FULL)
        if outcome == b"no-weights":
            raise weights.expired(job.weights.digest)
        if outcome == b"no-code":
            digests = [*dict.fromkeys(one.digest for one in job.spec.code)]
            stored = self._redis.commands(("EXISTS", keys.code(digest)) for digest in digests)
            missing = [digest for digest, found in zip(digests, stored, strict=True) if not found]
            raise code.expired(missing or digests)  # Another client may just have sent it.
        self._definitions.remember(job, spec)
        return progress.read(job.id, values, outcome.decode())

    def poll(self, job: AcceptedJob, watch: bool = False) -> Progress:
        """With `watch`, its end reaches this process's `Events`, unless this process ends it."""
        return self._change("poll", job, int(watch))

    def extend(self, job: AcceptedJob, tasks: list[range]) -> Progress:
        return self._change("extend", job, _bounds(tasks))

    def cancel(self, job: AcceptedJob) -> Progress:
        return self._change("cancel", job)

    def stop(self, job: AcceptedJob) -> Progress:
        return self._change("stop", job)

    def supersede(self, job: AcceptedJob, message: str) -> Progress:
        return self._change("supersede", job, message)

    def commit(self, job: AcceptedJob, task: Task, report: Report) -> Progress:
        return self._change(
            "commit",
            job,
            *_attempt(task),
            reports.encode_outcomes(
                report.outcomes, report_service_pb2.Outcomes()
            ).SerializeToString(),
            report.outcomes.failed,
            report.outcomes.steps,
            report.seconds,
            report.engine,
            report.device,
            report.num_params,
            report.warning,
            report.fallback,
            report.spaces_json,
            limits.RESULT_BYTES,
        )

    def reject(self, job: AcceptedJob, task: Task, reason: str) -> Progress:
        return self._change("reject", job, *_attempt(task), reason)

    def hand_back(self, job: AcceptedJob, task: Task, parts: int = 1) -> bool:
        return self._requeue(job, task, 0, split(task.episodes, parts), task.losses)

    def take_back(self, job: AcceptedJob, task: Task, lease: float, parts: list[range]) -> bool:
        """Requeue a task as `parts`, if its lease has still run out."""
        return self._requeue(job, task, lease, parts, task.losses + 1)

    def result(self, job: AcceptedJob, done: Progress) -> Result:
        return assemble(job, self.outcomes(job, done.gapless, done.results), done.status)

    def outcomes(
        self, job: AcceptedJob, count: int | None = None, at_hand: Sequence[bytes] = ()
    ) -> Outcomes:
        """A done job's first episodes, or all of them."""
        whole, placed = Outcomes.blank(job.total if count is None else count), {}
        for page in [at_hand] if at_hand else self._pages(keys.results(job.id)):
            for start, packed in zip(map(int, page[::2]), page[1::2], strict=True):
                if start < max(len(whole), 1):
                    part = reports.decode_outcomes(report_service_pb2.Outcomes.FromString(packed))
                    whole.place(start, part)
                    placed[start] = len(part)
        if sum(placed.values()) != len(whole):  # It expired while being read.
            raise no_such_job(job.id)
        return whole

    def note_delivery(self, *job_ids: str) -> None:
        names = [keys.DELIVERED, keys.FINISHED]
        kept = limits.DELIVERED_JOBS, limits.DELIVERED_SECONDS * 1000
        if surplus := [
            old.decode() for old in self._redis.script("deliver", names, *kept, *job_ids)
        ]:
            self._redis.command("UNLINK", *map(keys.job, surplus), *map(keys.results, surplus))

    def active(self, start: int, count: int) -> list[Progress]:
        """Unfinished jobs, the newest first."""
        return self._listed(keys.ACTIVE, start, count)

    def finished(self, count: int) -> list[Progress]:
        return self._listed(keys.FINISHED, 0, count)

    def forget_expired(self) -> None:
        names = [keys.FINISHED, keys.ACTIVE, keys.QUEUED_EPISODES]
        self._redis.script("forget_expired", names)

    def _listed(self, key: str, start: int, count: int) -> list[Progress]:
        listed = self._redis.command("ZRANGE", key, start, start + count - 1, "REV")
        ids = [job_id.decode() for job_id in listed]
        rows = self._redis.commands(("HMGET", keys.job(i), *progress.FIELDS) for i in ids)
        if gone := [job_id for job_id, row in zip(ids, rows, strict=True) if row[0] is None]:
            self._redis.command("ZREM", key, *gone)
        return [progress.read(i, row) for i, row in zip(ids, rows, strict=True) if row[0]]

    def _pages(self, key: str) -> Iterator[Sequence[bytes]]:
        """A hash's fields and values, a few at a time."""
        cursor, count = b"0", 32
        while True:
            cursor, page = self._redis.command("HSCAN", key, cursor, "COUNT", count)
            yield page
            if cursor == b"0":
                return
            if sum(map(len, page)) < 2**18:
                count = min(2 * count, 1024)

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
        return progress.read(job.id, values, outcome.decode(), *results)


def _attempt(task: Task) -> tuple[str, int, int]:
    return task.attempt, task.episodes.start, task.episodes.stop


def _bounds(tasks: Sequence[range]) -> str:
    return json.dumps([tasks[0].start, *(task.stop for task in tasks)])
