"""Sends jobs, and holds each until its end is known, in case Redis loses it."""

import math
import secrets
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from cachetools import TTLCache

from evalfleet.client.remote.rpc import LINGERING, MOST_UPLOADS, RpcClient
from evalfleet.spec import limits
from evalfleet.spec.errors import (
    CodeExpiredError,
    FleetFullError,
    InvalidJobError,
    JobNotFoundError,
)
from evalfleet.spec.models import Reference
from evalfleet.spec.options import JobSpec
from evalfleet.spec.weights import Matrix
from evalfleet.v1 import evaluation_service_pb2 as pb
from evalfleet.wire import records, specs

HELD_BYTES = 256 * 2**20  # A larger job is held too, but alone.
MOST_LOSSES = 5
FULL_REST = 0.5  # Before a lost job is offered to a full service again


class NoRoomYet(FleetFullError):
    """A lost job was refused. Whoever waits for it tries again."""


@dataclass
class Submission:
    """All that it takes to make one job, however often it is sent."""

    request: pb.SubmitJobRequest
    matrix: Matrix | None
    code: dict[str, bytes]
    began: float = field(default_factory=time.monotonic)
    losses: int = 0
    refused_since: float = math.inf

    @classmethod
    def of(cls, spec: JobSpec, weights: Matrix | Reference | None) -> "Submission":
        request = pb.SubmitJobRequest(request_id=secrets.token_hex(16))
        request.dry_run = weights is None and not spec.lineages
        if isinstance(weights, Reference):
            request.model = str(weights)
            records.encode(spec, request.spec).ClearField("policy")
            specs.wrap(request.spec)
        else:
            request.spec.ParseFromString(specs.encode(spec))
        matrix = weights if isinstance(weights, np.ndarray) else None
        return cls(request, matrix, {one.digest: one.data for one in spec.code})

    def send(self, rpc: RpcClient) -> Any:
        uploads = Counter[str]()
        while True:  # Code is sent only when the service lacks it.
            method = LINGERING if self.request.linger else "SubmitJob"
            try:
                if self.matrix is not None:
                    return rpc.unary_with_weights(method, self.request, self.matrix)
                return rpc.unary(method, self.request)
            except CodeExpiredError as error:
                missing = [digest for digest in self.code if digest in str(error)]
                uploads.update(missing)
                if not missing or max(uploads.values()) > MOST_UPLOADS:
                    raise
                for digest in missing:
                    rpc.upload_code(self.code[digest])
            except JobNotFoundError:  # It was lost while the call lingered.
                if not self.request.linger:
                    raise
                self.request.linger = False

    def size(self) -> int:
        weights = 0 if self.matrix is None else self.matrix.nbytes
        size = 1024 + self.request.spec.ByteSize() + weights + sum(map(len, self.code.values()))
        return min(size, HELD_BYTES)


class Submissions:
    """What this client has asked of its unfinished jobs. A failover can undo any of it."""

    def __init__(self, rpc: RpcClient) -> None:
        self._rpc = rpc
        self._lock = threading.Lock()
        self._held: TTLCache[str, Submission] = TTLCache(
            HELD_BYTES, limits.RETENTION_SECONDS, getsizeof=Submission.size
        )
        self._ends: TTLCache[str, tuple[str, object]] = TTLCache(
            limits.QUEUED_JOBS, limits.RETENTION_SECONDS
        )

    def hold(self, accepted: Any, submission: Submission) -> None:
        request = submission.request
        request.linger, request.model = False, accepted.model  # `latest` may move meanwhile.
        request.weights.ClearField("packed")
        with self._lock:
            self._held[accepted.id] = submission

    def note_end(self, job_id: str, method: str, request: object) -> None:
        """This call stopped or cancelled the job. A cancelled one is not worth a second run."""
        with self._lock:
            self._ends[job_id] = method, request
            if method == "CancelJob":
                self._held.pop(job_id, None)

    def repeat_end(self, job_id: str) -> None:
        """For a job that is seen to go on."""
        with self._lock:
            call = self._ends.get(job_id)
        if call:
            self._rpc.unary(*call)

    def forget(self, job_id: str) -> None:
        with self._lock:
            self._held.pop(job_id, None)
            self._ends.pop(job_id, None)

    def submit_again(self, job_id: str, loss: JobNotFoundError) -> None:
        """Raises JobNotFoundError unless the job is back with its id, which hashes its content."""
        with self._lock:
            held = self._held.get(job_id)
        if held is None or held.losses >= MOST_LOSSES:
            raise loss
        again = Submission(pb.SubmitJobRequest(), held.matrix, held.code)  # Threads share `held`.
        again.request.CopyFrom(held.request)
        records.encode(time.monotonic() - held.began, again.request.age)
        try:
            new_id = again.send(self._rpc).job.id
        except (InvalidJobError, FleetFullError) as error:
            why, now = f"{loss}. Submitting it again failed: {error}", time.monotonic()
            held.refused_since = min(held.refused_since, now)
            if isinstance(error, FleetFullError) and now < held.refused_since + self._rpc.patience:
                raise NoRoomYet(why) from None
            raise JobNotFoundError(why) from None
        held.losses, held.refused_since = held.losses + 1, math.inf
        if new_id != job_id:
            self._rpc.unary("CancelJob", pb.CancelJobRequest(id=new_id))
            self.forget(job_id)
            raise JobNotFoundError(f"{loss}. The same request now makes another job")
