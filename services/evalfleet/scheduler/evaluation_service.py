"""What clients call."""

import itertools
import threading
from collections.abc import Collection, Iterator

from grpc import ServicerContext

from evalfleet.core import checks, limits
from evalfleet.core.errors import UnavailableError
from evalfleet.core.job import AcceptedJob
from evalfleet.core.result import assemble
from evalfleet.core.status import JobStatus, why_no_result
from evalfleet.core.weights import FLOAT
from evalfleet.scheduler import admission
from evalfleet.scheduler.calls import Service, rpc
from evalfleet.scheduler.dispatcher import Dispatcher
from evalfleet.scheduler.metrics import Metrics
from evalfleet.scheduler.survey import survey
from evalfleet.store import Events, Store
from evalfleet.v1 import evaluation_service_pb2 as pb
from evalfleet.v1 import job_pb2
from evalfleet.v1.evaluation_service_pb2_grpc import EvaluationServiceServicer
from evalfleet.wire import arrays, records

PROGRESS_INTERVAL = 0.25
# Each waiting caller holds a thread. The server has more, so that reports always get one.
MOST_WAITERS = 1_500


class EvaluationService(Service, EvaluationServiceServicer):
    def __init__(
        self,
        metrics: Metrics,
        store: Store,
        dispatcher: Dispatcher,
        events: Events,
        allowed_env_kwargs: Collection[str],
    ) -> None:
        self.metrics = metrics
        self._store = store
        self._dispatcher = dispatcher
        self._events = events
        self._allowed = allowed_env_kwargs
        self._waiters = threading.Semaphore(MOST_WAITERS)

    @rpc
    def Evaluate(
        self, request: pb.EvaluateRequest, context: ServicerContext
    ) -> pb.EvaluateResponse:
        job, matrix = admission.admit(request, self._store, self._allowed)
        if job.total > arrays.EPISODES_A_PART:
            expected = f"at most {arrays.EPISODES_A_PART:,} in one call (SubmitJob takes more)"
            raise checks.invalid("episodes", expected, job.total)
        status = self._dispatcher.submit(job, matrix)
        try:
            for status in self._follow(job, context):  # noqa: B007  # The last one is wanted.
                pass
        finally:
            if not status.finished and not request.request_id:  # Nobody could ask for it again.
                self._dispatcher.cancel(job)
        (result,) = self._result(job, status)
        return pb.EvaluateResponse(job=_job(status), result=result)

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
    def SubmitJob(
        self, request: pb.SubmitJobRequest, context: ServicerContext
    ) -> pb.SubmitJobResponse:
        job, matrix = admission.admit(request, self._store, self._allowed)
        return pb.SubmitJobResponse(job=_job(self._dispatcher.submit(job, matrix)))

    @rpc
    def GetJob(self, request: pb.GetJobRequest, context: ServicerContext) -> pb.GetJobResponse:
        return pb.GetJobResponse(job=_job(self._dispatcher.look(self._store.jobs.get(request.id))))

    @rpc
    def WatchJob(
        self, request: pb.WatchJobRequest, context: ServicerContext
    ) -> Iterator[pb.WatchJobResponse]:
        job = self._store.jobs.get(request.id)
        wants_result = request.include_result and job.total <= arrays.EPISODES_A_PART
        for status in self._follow(job, context):
            if wants_result and status.state == "done":
                for result in self._result(job, status):
                    yield pb.WatchJobResponse(job=_job(status), result=result)
            else:
                yield pb.WatchJobResponse(job=_job(status))

    @rpc
    def FetchResult(
        self, request: pb.FetchResultRequest, context: ServicerContext
    ) -> Iterator[pb.FetchResultResponse]:
        job = self._store.jobs.get(request.id)
        for part in self._result(job, self._dispatcher.look(job)):
            yield pb.FetchResultResponse(result=part)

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
    def CancelJob(
        self, request: pb.CancelJobRequest, context: ServicerContext
    ) -> pb.CancelJobResponse:
        status = self._dispatcher.cancel(self._store.jobs.get(request.id))
        return pb.CancelJobResponse(job=_job(status))

    @rpc
    def GetStatus(
        self, request: pb.GetStatusRequest, context: ServicerContext
    ) -> pb.GetStatusResponse:
        return records.encode(survey(self._store), pb.GetStatusResponse())

    def _follow(self, job: AcceptedJob, context: ServicerContext) -> Iterator[JobStatus]:
        if not self._waiters.acquire(blocking=False):
            raise UnavailableError(f"this scheduler already has {MOST_WAITERS} waiting callers")
        try:
            with self._events.finish_of(job.id) as finished:
                while context.is_active():
                    yield (status := self._dispatcher.look(job))
                    if status.finished:
                        return
                    finished.wait(PROGRESS_INTERVAL)
                    finished.clear()
        finally:
            self._waiters.release()

    def _result(self, job: AcceptedJob, status: JobStatus) -> Iterator[job_pb2.Result]:
        if status.state != "done":
            raise why_no_result(status)
        yield from arrays.encode_result(assemble(job, self._store.jobs.outcomes(job), status))
        self._store.jobs.note_delivery(job.id)


def _job(status: JobStatus) -> job_pb2.Job:
    return records.encode(status, job_pb2.Job())
