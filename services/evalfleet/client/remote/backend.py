"""Jobs, over gRPC."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime

from evalfleet.client.backend import Ending, OnEnd
from evalfleet.client.interrupts import cancel_briefly
from evalfleet.client.remote.jobs import RemoteJobs, status_of
from evalfleet.client.remote.registry import RemoteRegistry
from evalfleet.client.remote.rpc import RpcClient
from evalfleet.client.remote.submissions import Submission
from evalfleet.code.modules import Modules
from evalfleet.processes.allocator import keep_buffers
from evalfleet.spec.accounts import HistoryQuery, JobSummary, Usage
from evalfleet.spec.models import Reference
from evalfleet.spec.options import JobSpec
from evalfleet.spec.status import FleetStatus, JobStatus
from evalfleet.spec.weights import Matrix
from evalfleet.v1 import account_service_pb2 as accounts
from evalfleet.v1 import evaluation_service_pb2 as pb
from evalfleet.wire import records
from evalfleet.wire.tls import Tls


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
        self._by_process: dict[int, RemoteJobs] = {}
        self.registry = RemoteRegistry(self._rpc)

    def submit(self, spec: JobSpec, weights: Matrix | Reference | None) -> str:
        return self._jobs().submit(spec, self._submission(spec, weights))[0]

    def submit_and_linger(
        self, spec: JobSpec, weights: Matrix | Reference | None
    ) -> tuple[str, Ending | None]:
        submission = self._submission(spec, weights)
        request = submission.request
        request.linger = request.accept_outcomes = True
        try:
            return self._jobs().submit(spec, submission)
        except KeyboardInterrupt:
            request.linger = False  # The job's id is learnt by repeating the request.
            cancel_briefly(lambda: self.cancel(self._rpc.unary("SubmitJob", request).job.id))
            raise

    def wait(
        self, job_id: str, timeout: float | None, on_status: Callable[[JobStatus], None]
    ) -> Ending:
        return self._jobs().wait(job_id, timeout, on_status)

    def watch(self, job_id: str, on_end: OnEnd) -> None:
        self._jobs().watch(job_id, on_end)

    def get_job(self, job_id: str) -> JobStatus:
        return self._jobs().get(job_id)

    def stop(self, job_id: str) -> None:
        self._jobs().end("StopJob", pb.StopJobRequest(id=job_id))

    def cancel(self, job_id: str) -> JobStatus:
        return self._jobs().end("CancelJob", pb.CancelJobRequest(id=job_id))

    def jobs(self, limit: int) -> list[JobStatus]:
        listed = self._rpc.unary("ListJobs", pb.ListJobsRequest(limit=limit))
        return list(map(status_of, listed.jobs))

    def status(self) -> FleetStatus:
        status: FleetStatus = records.decode(self._rpc.unary("GetStatus", pb.GetStatusRequest()))
        return status

    def usage(self, since: datetime | None, until: datetime | None) -> list[Usage]:
        request = records.encode(HistoryQuery(since=since, until=until), accounts.GetUsageRequest())
        return list(map(records.decode, self._rpc.unary("GetUsage", request).tenants))

    def history(self, query: HistoryQuery) -> list[JobSummary]:
        request = records.encode(query, accounts.ListHistoryRequest())
        return [records.decode(part.job) for part in self._rpc.stream("ListHistory", request)]

    def close(self) -> None:
        self._rpc.schedulers.close()
        self._by_process.clear()

    def _jobs(self) -> RemoteJobs:
        pid = os.getpid()
        return self._by_process.get(pid) or self._by_process.setdefault(pid, RemoteJobs(self._rpc))

    def _submission(self, spec: JobSpec, weights: Matrix | Reference | None) -> Submission:
        if self.env_modules:
            spec = replace(spec, env_modules=self._modules.pack())
        return Submission.of(spec, weights)
