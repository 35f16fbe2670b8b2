"""Jobs, over gRPC."""

import secrets
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evalfleet.client.backend import Ending
from evalfleet.client.interrupts import cancel_briefly
from evalfleet.client.remote.registry import RemoteRegistry
from evalfleet.client.remote.rpc import RpcClient
from evalfleet.code.modules import Modules
from evalfleet.processes.allocator import keep_buffers
from evalfleet.spec.errors import CodeExpiredError, UnavailableError
from evalfleet.spec.models import Reference
from evalfleet.spec.options import JobSpec
from evalfleet.spec.status import FleetStatus, JobStatus
from evalfleet.spec.weights import Matrix
from evalfleet.v1 import evaluation_service_pb2 as pb
from evalfleet.wire import records, results
from evalfleet.wire.tls import Tls

MOST_UPLOADS = 3  # Of one piece of code, which an outage may outlast


class Remote:
    owner_pid, sends_ids = None, False

    def __init__(
        self,
        address: str,
        token: str | None,
        tls: Tls | None,
        patience: float,
        env_modules: Sequence[str],
    ) -> None:
        keep_buffers()
        self._modules = Modules(env_modules)
        self.env_modules = self._modules.names
        self._rpc = RpcClient(address, token, tls, patience)
        self._unary = self._rpc.unary
        self.registry = RemoteRegistry(self._rpc)

    def submit(self, spec: JobSpec, weights: Matrix | Reference | None) -> str:
        return str(self._submit(pb.SubmitJobRequest(), spec, weights).job.id)

    def submit_and_linger(
        self, spec: JobSpec, weights: Matrix | Reference | None
    ) -> tuple[str, Ending | None]:
        request = pb.SubmitJobRequest(linger=True)
        try:
            answer = self._submit(request, spec, weights)
        except KeyboardInterrupt:
            request.linger = False  # The job's id is learnt by repeating the request.
            cancel_briefly(lambda: self.cancel(self._unary("SubmitJob", request).job.id))
            raise
        status = _status(answer.job)
        return status.id, self._ending(status, answer) if answer.HasField("result") else None

    def wait(
        self, job_id: str, timeout: float | None, on_status: Callable[[JobStatus], None]
    ) -> Ending:
        give_up = time.monotonic() + (1e9 if timeout is None else timeout)
        request = pb.WatchJobRequest(id=job_id, include_result=True)
        last: pb.WatchJobResponse | None = None

        def watch(rpcs: dict[str, Any]) -> None:
            nonlocal last
            left = max(give_up - time.monotonic(), 0)
            call = rpcs["WatchJob"](
                request, timeout=left + 10, metadata=self._rpc.schedulers.metadata
            )
            try:
                for last in call:
                    self._rpc.schedulers.note_answer()
                    if not (status := records.decode(last.job)).finished:
                        on_status(status)
                        if time.monotonic() >= give_up:
                            return
            finally:
                call.cancel()

        try:
            self._rpc.schedulers.call(watch, self._rpc.patience, give_up)
        except UnavailableError:
            if last is None or time.monotonic() < give_up:
                raise
        assert last is not None
        return self._ending(_status(last.job), last)

    def get_job(self, job_id: str) -> JobStatus:
        return _status(self._unary("GetJob", pb.GetJobRequest(id=job_id)).job)

    def stop(self, job_id: str) -> None:
        self._unary("StopJob", pb.StopJobRequest(id=job_id))

    def cancel(self, job_id: str) -> JobStatus:
        return _status(self._unary("CancelJob", pb.CancelJobRequest(id=job_id)).job)

    def jobs(self, limit: int) -> list[JobStatus]:
        return list(map(_status, self._unary("ListJobs", pb.ListJobsRequest(limit=limit)).jobs))

    def status(self) -> FleetStatus:
        status: FleetStatus = records.decode(self._unary("GetStatus", pb.GetStatusRequest()))
        return status

    def close(self) -> None:
        self._rpc.schedulers.close()

    def _submit(
        self, request: pb.SubmitJobRequest, spec: JobSpec, weights: Matrix | Reference | None
    ) -> Any:
        request.request_id = secrets.token_hex(16)
        request.dry_run = weights is None and not spec.lineages
        if self.env_modules:
            spec = replace(spec, env_modules=self._modules.pack())
        records.encode(spec, request.spec)
        if isinstance(weights, Reference):
            request.model = str(weights)
            request.spec.ClearField("policy")
        uploads = Counter[str]()
        while True:  # Code is sent only when the service lacks it.
            try:
                if isinstance(weights, np.ndarray):
                    return self._rpc.unary_with_weights("SubmitJob", request, weights)
                return self._unary("SubmitJob", request)
            except CodeExpiredError as error:
                missing = {one.digest: one.data for one in spec.code if one.digest in str(error)}
                uploads.update([*missing])
                if not missing or max(uploads.values()) > MOST_UPLOADS:
                    raise
                for data in missing.values():
                    self._rpc.upload_code(data)

    def _ending(self, status: JobStatus, answer: Any) -> Ending:
        if status.state != "done" or not status.candidates:
            return status, None
        if answer.HasField("result"):
            return status, results.decode_result([answer.result])
        parts = self._rpc.stream("FetchResult", pb.FetchResultRequest(id=status.id))
        return status, results.decode_result(part.result for part in parts)


def _status(message: Any) -> JobStatus:
    status: JobStatus = records.decode(message)
    return status
