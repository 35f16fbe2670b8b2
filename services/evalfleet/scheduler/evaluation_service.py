"""What clients call."""

import contextlib
import functools
import itertools
import queue
import threading
from collections.abc import Callable, Iterator

from grpc import ServicerContext

from evalfleet.scheduler import admission
from evalfleet.scheduler.calls import Service, rpc
from evalfleet.scheduler.dispatcher import Dispatcher
from evalfleet.scheduler.metrics import Metrics
from evalfleet.scheduler.status import fleet_status
from evalfleet.spec import checks, limits
from evalfleet.spec.errors import (
    InvalidJobError,
    JobCancelledError,
    JobNotFoundError,
    UnavailableError,
)
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.result import Result
from evalfleet.spec.status import JobStatus, why_no_result
from evalfleet.spec.weights import FLOAT
from evalfleet.store import Progress, Store
from evalfleet.store.events import Inbox
from evalfleet.v1 import evaluation_service_pb2 as pb
from evalfleet.v1 import job_pb2
from evalfleet.v1.evaluation_service_pb2_grpc import EvaluationServiceServicer
from evalfleet.wire import arrays, records, results

PROGRESS_INTERVAL = 0.25
# Each waiting caller holds a thread. The server has more, so that reports always get one.
MOST_WAITERS = 1_500


class EvaluationService(Service, EvaluationServiceServicer):
    def __init__(
        self,
        metrics: Metrics,
        store: Store,
        dispatcher: Dispatcher,
        allowed: admission.Allowed,
    ) -> None:
        self.metrics = metrics
        self._store = store
        self._dispatcher = dispatcher
        self._allowed = allowed
        self._waiters = threading.Semaphore(MOST_WAITERS)

    @rpc
    def Evaluate(
        self, request: pb.EvaluateRequest, context: ServicerContext
    ) -> pb.EvaluateResponse:
        job, matrix = admission.admit(request, self._store, self._allowed)
        if job.spec.until_stopped:
            raise InvalidJobError("until_stopped: expected it in SubmitJob, which gives an id")
        if job.total > results.EPISODES_A_PART and not job.spec.steps:
            expected = f"at most {results.EPISODES_A_PART:,} in one call (SubmitJob takes more)"
            raise checks.invalid("episodes", expected, job.total)
        submit = functools.partial(self._dispatcher.submit, job, matrix, watch=True)
        try:
            for progress in self._follow(job, context, submit):
                if progress.status.finished:
                    result = self._whole(job, progress)
                    if result is None:
                        raise InvalidJobError(
                            f"the result needs parts: FetchResult has it as {job.id}"
                        )
                    return pb.EvaluateResponse(job=_job(progress.status), result=result)
        finally:
            if not request.request_id:  # Nobody could ask for it again.
                with contextlib.suppress(JobNotFoundError):  # It was refused.
                    self._dispatcher.cancel(job)
        raise JobCancelledError("the caller hung up")

    @rpc
    def UploadWeights(
        self, requests: Iterator[pb.UploadWeightsRequest], context: ServicerContext
    ) -> pb.UploadWeightsResponse:
        first = next(requests, pb.UploadWeightsRequest())
        lifetime = records.seconds(first.lifetime) if first.HasField("lifetime") else 600
        named = self._store.weights.upload(
            (first.candidates, first.num_params),
            (arrays.unpack("packed", r.packed, FLOAT) for r in itertools.chain([first], requests)),
            checks.positive("lifetime", lifetime, 86_400),
        )
        return pb.UploadWeightsResponse(digest=named.digest)

    @rpc
    def UploadCode(
        self, requests: Iterator[pb.UploadCodeRequest], context: ServicerContext
    ) -> pb.UploadCodeResponse:
        self._allowed.check_code()
        return pb.UploadCodeResponse(digest=self._store.code.upload(r.data for r in requests))

    @rpc
    def SubmitJob(
        self, request: pb.SubmitJobRequest, context: ServicerContext
    ) -> pb.SubmitJobResponse:
        job, matrix = admission.admit(request, self._store, self._allowed)
        if not request.linger:
            return pb.SubmitJobResponse(job=_job(self._dispatcher.submit(job, matrix).status))
        with self._waiting_for(job) as inbox:
            progress = self._dispatcher.submit(job, matrix, watch=True)
            if not progress.status.finished:
                progress = self._next(job, inbox)
        return pb.SubmitJobResponse(job=_job(progress.status), result=self._if_small(job, progress))

    @rpc
    def GetJob(self, request: pb.GetJobRequest, context: ServicerContext) -> pb.GetJobResponse:
        return pb.GetJobResponse(
            job=_job(self._dispatcher.poll(self._store.jobs.get(request.id)).status)
        )

    @rpc
    def WatchJob(
        self, request: pb.WatchJobRequest, context: ServicerContext
    ) -> Iterator[pb.WatchJobResponse]:
        job = self._store.jobs.get(request.id)
        poll = functools.partial(self._dispatcher.poll, job, watch=True)
        for progress in self._follow(job, context, poll):
            result = self._if_small(job, progress) if request.include_result else None
            yield pb.WatchJobResponse(job=_job(progress.status), result=result)

    @rpc
    def FetchResult(
        self, request: pb.FetchResultRequest, context: ServicerContext
    ) -> Iterator[pb.FetchResultResponse]:
        job = self._store.jobs.get(request.id)
        for part in results.encode_result(self._result(job, self._dispatcher.poll(job))):
            yield pb.FetchResultResponse(result=part)
        self._dispatcher.delivered.append(job.id)

    @rpc
    def ListJobs(
        self, request: pb.ListJobsRequest, context: ServicerContext
    ) -> pb.ListJobsResponse:
        limit = checks.integer("limit", request.limit or 100, 1, limits.LISTED_JOBS)
        listed = self._store.jobs.active(0, limit) + self._store.jobs.finished(limit)
        # A job that finishes between the two reads is in both.
        statuses = {progress.status.id: progress.status for progress in listed}
        shown = [s for s in statuses.values() if s.candidates or not s.finished][:limit]
        return pb.ListJobsResponse(jobs=[_job(self._dispatcher.explained(s)) for s in shown])

    @rpc
    def StopJob(self, request: pb.StopJobRequest, context: ServicerContext) -> pb.StopJobResponse:
        return pb.StopJobResponse(job=_job(self._dispatcher.stop(self._store.jobs.get(request.id))))

    @rpc
    def CancelJob(
        self, request: pb.CancelJobRequest, context: ServicerContext
    ) -> pb.CancelJobResponse:
        status = self._dispatcher.cancel(self._store.jobs.get(request.id))
        return pb.CancelJobResponse(job=_job(status))

    @rpc
    def GetStatus(
        self, request: pb.GetStatusRequest, context: ServicerContext
    ) -> pb.GetStatusResponse:
        return records.encode(fleet_status(self._store), pb.GetStatusResponse())

    def _follow(
        self, job: AcceptedJob, context: ServicerContext, begin: Callable[[], Progress]
    ) -> Iterator[Progress]:
        with self._waiting_for(job) as inbox:
            yield (progress := begin())
            while not progress.status.finished and context.is_active():
                yield (progress := self._next(job, inbox))

    @contextlib.contextmanager
    def _waiting_for(self, job: AcceptedJob) -> Iterator[Inbox]:
        if not self._waiters.acquire(blocking=False):
            raise UnavailableError(f"this scheduler already has {MOST_WAITERS} waiting callers")
        try:
            with self._store.events.finish_of(job.id) as inbox:
                yield inbox
        finally:
            self._waiters.release()

    def _next(self, job: AcceptedJob, inbox: Inbox) -> Progress:
        """The job's progress when it ends, or after an interval."""
        try:
            last = inbox.get(timeout=PROGRESS_INTERVAL)
        except queue.Empty:
            last = None
        return last or self._dispatcher.poll(job, watch=True)

    def _if_small(self, job: AcceptedJob, progress: Progress) -> job_pb2.Result | None:
        # A result that may well be too large would be assembled only to be measured.
        fits = (
            job.total <= results.EPISODES_A_PART or job.spec.open_ended
        ) and not job.spec.collect
        return self._whole(job, progress) if fits and progress.status.state == "done" else None

    def _result(self, job: AcceptedJob, progress: Progress) -> Result:
        if progress.status.state != "done":
            raise why_no_result(progress.status)
        return self._store.jobs.result(job, progress)

    def _whole(self, job: AcceptedJob, progress: Progress) -> job_pb2.Result | None:
        """The result, if one message holds it."""
        if results.count_parts(result := self._result(job, progress)) > 1:
            return None
        self._dispatcher.delivered.append(job.id)
        return next(results.encode_result(result))


def _job(status: JobStatus) -> job_pb2.Job:
    return records.encode(status, job_pb2.Job())
