"""The back end that is a service."""

import contextlib
import secrets
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from evalfleet.core.errors import UnavailableError, WeightsExpiredError
from evalfleet.core.result import Result
from evalfleet.core.spec import JobSpec
from evalfleet.core.status import FleetStatus, JobStatus
from evalfleet.core.weights import Matrix
from evalfleet.v1 import evaluation_service_pb2 as pb
from evalfleet.v1.evaluation_service_pb2_grpc import EvaluationServiceStub
from evalfleet.wire import arrays, records
from evalfleet.wire.schedulers import Schedulers
from evalfleet.wire.tls import Tls

Answer = TypeVar("Answer")

CALL_TIMEOUT = 60.0
MESSAGE_BYTES = 2_048_000
UPLOAD_LIFETIME = 10.0  # Only until the job that is submitted next holds the weights.


class Remote:
    def __init__(self, address: str, token: str | None, tls: Tls | None, patience: float) -> None:
        self._schedulers = Schedulers(address, EvaluationServiceStub, token, tls)
        self._metadata = self._schedulers.metadata
        self._patience = patience

    def submit(self, spec: JobSpec, weights: Matrix | None) -> str:
        request = pb.SubmitJobRequest(request_id=secrets.token_hex(16), dry_run=weights is None)
        records.encode(spec, request.spec)
        if weights is not None and weights.nbytes > MESSAGE_BYTES:
            for _ in range(2):  # An outage between the two calls can outlast the upload.
                with contextlib.suppress(WeightsExpiredError):
                    request.weights.digest = self._upload(weights)
                    return str(self._unary("SubmitJob", request).job.id)
        elif weights is not None:
            request.weights.candidates, request.weights.packed = len(weights), weights.tobytes()
        return str(self._unary("SubmitJob", request).job.id)

    def wait(
        self, job_id: str, timeout: float | None, seen: Callable[[JobStatus], None]
    ) -> tuple[JobStatus, Result | None]:
        give_up = time.monotonic() + (1e9 if timeout is None else timeout)
        request = pb.WatchJobRequest(id=job_id, include_result=True)
        last: pb.WatchJobResponse | None = None

        def watch(stub: EvaluationServiceStub) -> None:
            nonlocal last
            left = max(give_up - time.monotonic(), 0)
            call = stub.WatchJob(request, timeout=left + 10, metadata=self._metadata)
            try:
                for last in call:
                    self._schedulers.note_answer()
                    if not (status := records.decode(last.job)).finished:
                        seen(status)
                        if time.monotonic() >= give_up:
                            return
            finally:
                call.cancel()

        try:
            self._call(watch, give_up)
        except UnavailableError:
            if last is None or time.monotonic() < give_up:
                raise
        assert last is not None
        status: JobStatus = records.decode(last.job)
        if status.state != "done" or not status.candidates:
            return status, None
        if last.HasField("result"):
            return status, arrays.decode_result([last.result])
        return status, self._fetch(job_id)

    def look(self, job_id: str) -> JobStatus:
        return _status(self._unary("GetJob", pb.GetJobRequest(id=job_id)).job)

    def cancel(self, job_id: str) -> JobStatus:
        return _status(self._unary("CancelJob", pb.CancelJobRequest(id=job_id)).job)

    def jobs(self, limit: int) -> list[JobStatus]:
        return list(map(_status, self._unary("ListJobs", pb.ListJobsRequest(limit=limit)).jobs))

    def status(self) -> FleetStatus:
        status: FleetStatus = records.decode(self._unary("GetStatus", pb.GetStatusRequest()))
        return status

    def close(self) -> None:
        self._schedulers.close()

    def _upload(self, weights: Matrix) -> str:
        data = memoryview(weights.data).cast("B")

        def pieces() -> Iterator[pb.UploadWeightsRequest]:
            first = pb.UploadWeightsRequest(candidates=len(weights), num_params=weights.shape[1])
            records.encode(UPLOAD_LIFETIME, first.lifetime)
            yield first
            for start in range(0, len(data), MESSAGE_BYTES):
                yield pb.UploadWeightsRequest(packed=bytes(data[start : start + MESSAGE_BYTES]))

        return self._call(lambda stub: stub.UploadWeights(pieces(), metadata=self._metadata)).digest

    def _fetch(self, job_id: str) -> Result:
        def fetch(stub: EvaluationServiceStub) -> Result:
            parts = stub.FetchResult(pb.FetchResultRequest(id=job_id), metadata=self._metadata)
            return arrays.decode_result(part.result for part in parts)

        return self._call(fetch)

    def _unary(self, method: str, request: object) -> Any:
        return self._call(
            lambda stub: getattr(stub, method)(
                request, timeout=CALL_TIMEOUT, metadata=self._metadata
            )
        )

    def _call(
        self, attempt: Callable[[EvaluationServiceStub], Answer], give_up: float = float("inf")
    ) -> Answer:
        return self._schedulers.call(attempt, self._patience, give_up)


def _status(message: Any) -> JobStatus:
    status: JobStatus = records.decode(message)
    return status
