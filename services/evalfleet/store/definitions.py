"""What a job is, as against how it is doing. That never changes, so it is read once at most."""

import threading
from collections.abc import Sequence
from operator import itemgetter

import numpy as np
from cachetools import LRUCache

from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.status import no_such_job
from evalfleet.spec.tenants import is_job_id
from evalfleet.spec.weights import FLOAT, Matrix, WeightsRef
from evalfleet.store import keys
from evalfleet.store.connection import Connection
from evalfleet.store.queue import Task
from evalfleet.store.sockets import Argument
from evalfleet.wire import specs

FIELDS = ("spec", "model", "digest", "rows", "num_params")
WEIGHTS_FIELD = "weights"
# A job's first tasks carry those, and its weights too, if all the copies fit in this.
PAYLOAD_BYTES = 16_384
CACHE_JOBS = 1024
CACHE_BYTES = 64 * 2**20  # of specs, as they are stored


class Definitions:
    """Raises JobNotFoundError for a job that is not stored."""

    def __init__(self, connection: Connection) -> None:
        self._redis = connection
        self._lock = threading.Lock()
        # An id is a hash of the job's content, so a cached job is never out of date.
        self._cache: LRUCache[str, tuple[AcceptedJob, int]] = LRUCache(CACHE_BYTES, itemgetter(1))

    def get(self, job_id: str, at_hand: Sequence[bytes] = ()) -> AcceptedJob:
        with self._lock:
            if cached := self._cache.get(job_id):
                return cached[0]
        if not is_job_id(job_id):
            raise no_such_job(job_id)
        stored = at_hand or self._redis.command("HMGET", keys.job(job_id), *FIELDS)
        spec, model, digest, *shape = stored
        if spec is None:
            raise no_such_job(job_id)
        named = WeightsRef(digest.decode(), *map(int, shape))
        job = AcceptedJob(job_id, specs.decode(spec), named, (model or b"").decode())
        self.remember(job, spec)
        return job

    def unpack(self, task: Task) -> tuple[AcceptedJob, Matrix | None]:
        """A task's job, and the whole of its weights if they came with the task."""
        job = self.get(task.job_id, task.payload[: len(FIELDS)])
        if len(task.payload) <= len(FIELDS):
            return job, None
        values = np.frombuffer(bytearray(task.payload[-1]), FLOAT)
        return job, values.reshape(-1, job.weights.num_params)

    def remember(self, job: AcceptedJob, spec: bytes) -> None:
        with self._lock:
            self._cache[job.id] = job, min(len(spec) + CACHE_BYTES // CACHE_JOBS, CACHE_BYTES)


def payload(job: AcceptedJob, spec: bytes, matrix: Matrix | None, tasks: int) -> list[Argument]:
    """Fields and values for each task, so that its evaluator need not come back for them."""
    if (room := PAYLOAD_BYTES // tasks - len(spec)) < 0:
        return []
    named = job.weights
    values: list[Argument] = [spec, job.model, named.digest, named.candidates, job.num_params]
    words = [word for pair in zip(FIELDS, values, strict=True) for word in pair]
    if matrix is not None and matrix.nbytes <= room:
        words += [WEIGHTS_FIELD, matrix.tobytes()]
    return words
