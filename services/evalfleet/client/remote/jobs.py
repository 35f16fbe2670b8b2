"""Asks a service about its jobs, and mends what a failover of Redis has undone."""

import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar

from evalfleet.client.backend import Ending
from evalfleet.client.progress import say_why_it_waits
from evalfleet.client.remote.rpc import RpcClient
from evalfleet.client.remote.submissions import FULL_REST, NoRoomYet, Submission, Submissions
from evalfleet.client.remote.watcher import Watcher
from evalfleet.spec.errors import JobNotFoundError, ResultTimeoutError, UnavailableError
from evalfleet.spec.options import JobSpec
from evalfleet.spec.report import Outcomes
from evalfleet.spec.result import assemble
from evalfleet.spec.status import JobStatus
from evalfleet.v1 import evaluation_service_pb2 as pb
from evalfleet.wire import records, reports, results

log = logging.getLogger("evalfleet")

Answer = TypeVar("Answer")


class RemoteJobs:
    """One process's dealings with jobs. A forked child makes its own, as locks may be held."""

    def __init__(self, rpc: RpcClient) -> None:
        self._rpc = rpc
        self._submissions = Submissions(rpc)
        self.repeat_end = self._submissions.repeat_end
        self.watch = Watcher(rpc, self).add
        self._said = ""

    def submit(self, spec: JobSpec, submission: Submission) -> tuple[str, Ending | None]:
        answer = submission.send(self._rpc)
        if answer.outcomes:
            status = status_of(answer.job)
            parts = ((at, reports.unpack_outcomes(one)) for at, one in answer.outcomes.items())
            outcomes = Outcomes.joined(parts, status.episodes_total)
            return status.id, (status, assemble(spec, outcomes, status))
        if answer.HasField("result"):
            return answer.job.id, (status_of(answer.job), results.decode_result([answer.result]))
        self._submissions.hold(answer.job, submission)
        return answer.job.id, None

    def wait(
        self, job_id: str, timeout: float | None, on_status: Callable[[JobStatus], None]
    ) -> Ending:
        give_up = time.monotonic() + (1e9 if timeout is None else timeout)

        def attempt() -> Ending | None:
            last = self._follow(job_id, give_up, on_status)
            status = status_of(last.job)
            return self._ending(status, last) if status.finished else (status, None)

        while True:
            try:
                if ending := self._recovering(job_id, attempt):
                    return ending
            except NoRoomYet as error:
                if (left := give_up - time.monotonic()) <= 0:
                    raise ResultTimeoutError(str(error)) from None
                time.sleep(min(left, FULL_REST))

    def look_at(self, job_id: str, awaited: Any = None) -> Ending | None:
        status = status_of(awaited.job) if awaited else self.get(job_id)
        if not status.finished:
            if awaited and status.message != self._said:  # Once, though many jobs wait for it.
                self._said = status.message
                say_why_it_waits(status)
            return None
        return self._recovering(job_id, lambda: self._ending(status, awaited))

    def get(self, job_id: str) -> JobStatus:
        def attempt() -> JobStatus:
            status = status_of(self._rpc.unary("GetJob", pb.GetJobRequest(id=job_id)).job)
            if not status.finished:
                self.repeat_end(job_id)
            return status

        return self._recovering(job_id, attempt)

    def end(self, method: str, request: pb.StopJobRequest | pb.CancelJobRequest) -> JobStatus:
        answer = self._recovering(request.id, lambda: self._rpc.unary(method, request))
        self._submissions.note_end(request.id, method, request)
        return status_of(answer.job)

    def _recovering(self, job_id: str, attempt: Callable[[], Answer]) -> Answer:
        while True:
            try:
                return attempt()
            except JobNotFoundError as loss:
                self._submissions.submit_again(job_id, loss)
                log.warning("the service lost job %s, so it was submitted again", job_id)

    def _follow(self, job_id: str, give_up: float, on_status: Callable[[JobStatus], None]) -> Any:
        """The last update, when the job has finished or the time is up."""
        request, schedulers = (
            pb.WatchJobRequest(id=job_id, include_result=True),
            self._rpc.schedulers,
        )
        last: pb.WatchJobResponse | None = None

        def watch(rpcs: dict[str, Any]) -> None:
            nonlocal last
            left = max(give_up - time.monotonic(), 0)
            call = rpcs["WatchJob"](request, timeout=left + 10, metadata=schedulers.metadata)
            try:
                for last in call:
                    schedulers.note_answer()
                    if not (status := status_of(last.job)).finished:
                        self.repeat_end(job_id)
                        on_status(status)
                        if time.monotonic() >= give_up:
                            return
            finally:
                call.cancel()

        try:
            schedulers.call(watch, self._rpc.patience, give_up)
        except UnavailableError:
            if last is None or time.monotonic() < give_up:
                raise
        return last

    def _ending(self, status: JobStatus, answer: Any) -> Ending | None:
        """Of a job that was seen to have finished. None if a failover has since undone that."""
        if status.state != "done" or not status.candidates:
            result = None
        elif answer and answer.HasField("result"):
            result = results.decode_result([answer.result])
        else:
            try:
                parts = self._rpc.stream("FetchResult", pb.FetchResultRequest(id=status.id))
            except ResultTimeoutError:
                return None
            result = results.decode_result(part.result for part in parts)
            if result.software != status.software:  # They are of two runs.
                return None
        self._submissions.forget(status.id)
        return status, result


def status_of(message: Any) -> JobStatus:
    status: JobStatus = records.decode(message)
    return status
