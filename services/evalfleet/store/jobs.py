"""A job's life: accepted, cut into tasks, committed, finished, delivered."""

import json
import math
import re
import threading
from collections.abc import Sequence

from cachetools import LRUCache

from evalfleet.core import limits
from evalfleet.core.errors import FleetFullError
from evalfleet.core.job import AcceptedJob
from evalfleet.core.planning import split
from evalfleet.core.report import Outcomes, Report
from evalfleet.core.result import Result, assemble
from evalfleet.core.status import no_such_job
from evalfleet.core.weights import Matrix, WeightsRef
from evalfleet.store import keys, progress, weights
from evalfleet.store.connection import Argument, Connection
from evalfleet.store.progress import Progress
from evalfleet.store.queue import Task
from evalfleet.v1 import job_pb2, report_service_pb2
from evalfleet.wire import arrays, records


class Jobs:
    """A call that names a job which is not stored raises JobNotFoundError."""

    def __init__(self, connection: Connection) -> None:
        self._redis = connection
        self._lock = threading.Lock()
        # An id is a hash of the job's content, so a cached job is never out of date.
        self._cache: LRUCache[str, AcceptedJob] = LRUCache(1024, _cache_weight)

    def submit(
        self, job: AcceptedJob, matrix: Matrix | None, tasks: list[range], retention: float
    ) -> Progress:
        """Accept the job, unless it has been. `matrix` is None if the weights were uploaded."""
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
        outcome, values = self._redis.script(
            "job/submit",
            keys.of_job(job),
            job.id,
            records.encode(job.spec, job_pb2.JobSpec()).SerializeToString(),
            json.dumps(fields),
            _bounds(tasks),
            limits.QUEUED_JOBS,
            limits.QUEUED_EPISODES,
            *([] if matrix is None else weights.chunks(matrix.data)),
        )
        if outcome == b"full":
            raise FleetFullError(limits.QUEUE_FULL)
        if outcome == b"no-weights":
            raise weights.expired(job.weights.digest)
        with self._lock:
            self._cache[job.id] = job
        return progress.read(job.id, values, outcome.decode())

    def get(self, job_id: str) -> AcceptedJob:
        with self._lock:
            if cached := self._cache.get(job_id):
                return cached
        if not re.fullmatch(r"[0-9a-f]{1,64}", job_id):
            raise no_such_job(job_id)
        spec, model, digest, *shape = self._redis.command(
            "HMGET", keys.job(job_id), "spec", "model", "digest", "rows", "num_params"
        )
        if spec is None:
            raise no_such_job(job_id)
        named = WeightsRef(digest.decode(), *map(int, shape))
        job = AcceptedJob(
            job_id, records.decode(job_pb2.JobSpec.FromString(spec)), named, (model or b"").decode()
        )
        with self._lock:
            self._cache[job_id] = job
        return job

    def look(self, job: AcceptedJob) -> Progress:
        return self._change("look", job)

    def extend(self, job: AcceptedJob, tasks: list[range]) -> Progress:
        return self._change("extend", job, _bounds(tasks))

    def cancel(self, job: AcceptedJob) -> Progress:
        return self._change("cancel", job)

    def stop(self, job: AcceptedJob) -> Progress:
        return self._change("stop", job)

    def supersede(self, job: AcceptedJob, message: str) -> Progress:
        return self._change("supersede", job, message)

    def commit(self, job: AcceptedJob, task: Task, report: Report) -> Progress:
        message = report_service_pb2.Report()
        arrays.encode_report(report, message)
        return self._change(
            "commit",
            job,
            *_attempt(task),
            message.outcomes.SerializeToString(),
            report.outcomes.failed,
            report.outcomes.steps,
            report.seconds,
            report.engine,
            report.device,
            report.num_params,
            report.warning,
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
        return assemble(job, self.outcomes(job, done.gapless), done.status)

    def outcomes(self, job: AcceptedJob, count: int | None = None) -> Outcomes:
        """A done job's first episodes, or all of them, read a few tasks at a time."""
        key, whole = keys.results(job.id), Outcomes.blank(job.total if count is None else count)
        cursor, tasks_a_page, placed = 0, 32, {}
        while True:
            cursor, page = self._redis.command("HSCAN", key, cursor, "COUNT", tasks_a_page)
            for start, packed in page.items():
                if int(start) >= max(len(whole), 1):
                    continue
                part = arrays.decode_outcomes(report_service_pb2.Outcomes.FromString(packed))
                whole.place(int(start), part)
                placed[start] = len(part)
            if not cursor:
                break
            if sum(map(len, page.values())) < 2**18:
                tasks_a_page = min(2 * tasks_a_page, 1024)
        if sum(placed.values()) != len(whole):  # It expired while being read.
            raise no_such_job(job.id)
        return whole

    def note_delivery(self, job_id: str) -> None:
        names = [keys.DELIVERED, keys.FINISHED]
        kept = limits.DELIVERED_JOBS, limits.DELIVERED_SECONDS * 1000
        if surplus := [old.decode() for old in self._redis.script("deliver", names, job_id, *kept)]:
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

    def _requeue(
        self, job: AcceptedJob, task: Task, idle: float, parts: list[range], losses: int
    ) -> bool:
        arguments = (*_attempt(task), round(idle * 1000), _bounds(parts), losses, task.engine)
        return self._change("requeue", job, *arguments).outcome == "requeued"

    def _change(self, script: str, job: AcceptedJob, *more: Argument) -> Progress:
        outcome, values = self._redis.script(f"job/{script}", keys.of_job(job), job.id, *more)
        if values[0] is None:
            raise no_such_job(job.id)
        return progress.read(job.id, values, outcome.decode())


def _attempt(task: Task) -> tuple[str, int, int]:
    return task.attempt, task.episodes.start, task.episodes.stop


def _bounds(tasks: Sequence[range]) -> str:
    return json.dumps([tasks[0].start, *(task.stop for task in tasks)])


def _cache_weight(job: AcceptedJob) -> int:
    return 1 + len(job.spec.seeds or ()) // 4000
