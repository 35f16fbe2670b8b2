"""What clients call. `waiting_service.py` has the calls that wait for jobs."""

import itertools
import queue
import threading
from collections.abc import Iterator

from grpc import ServicerContext
from prometheus_client import Counter

from evalfleet.scheduler import admission
from evalfleet.scheduler.calls import Service, rpc
from evalfleet.scheduler.delivery import Delivery
from evalfleet.scheduler.dispatcher import Dispatcher
from evalfleet.scheduler.metrics import Metrics
from evalfleet.scheduler.status import fleet_status
from evalfleet.spec import checks, limits
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.status import JobStatus, no_such_job
from evalfleet.spec.weights import FLOAT, Matrix
from evalfleet.store import Progress, Store
from evalfleet.v1 import evaluation_service_pb2 as pb
from evalfleet.v1 import job_pb2
from evalfleet.wire import arrays, records, results

LINGER_SECONDS = 0.25
# A submit that lingers keeps its thread, which is the fastest way to answer a short job. Any more
# than these are answered at once, and their callers then wait as for a long job.
MOST_LINGERING = 32

RESUBMISSIONS = Counter(
    "evalfleet_job_resubmissions", "Jobs that Redis lost, and that their clients submitted again."
)


class EvaluationService(Service):
    def __init__(
        self,
        metrics: Metrics,
        store: Store,
        dispatcher: Dispatcher,
        allowed: admission.Allowed,
        retention: float,
    ) -> None:
        self.metrics = metrics
        self._store = store
        self._dispatcher = dispatcher
        self._delivery = Delivery(store, dispatcher)
        self._allowed = allowed
        self._retention = retention
        self._lingering = threading.Semaphore(MOST_LINGERING)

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
        if request.HasField("age"):
            progress = self._submit_again(job, matrix, records.seconds(request.age))
        elif request.linger and self._lingering.acquire(blocking=False):
            try:
                progress = self._submit_and_linger(job, matrix)
            finally:
                self._lingering.release()
            result = self._delivery.handed_over(job.id, self._delivery.if_small(job, progress))
            return pb.SubmitJobResponse(job=_job(progress.status), result=result)
        else:
            progress = self._dispatcher.submit(job, matrix)
        return pb.SubmitJobResponse(job=_job(progress.status))

    @rpc
    def GetJob(self, request: pb.GetJobRequest, context: ServicerContext) -> pb.GetJobResponse:
        return pb.GetJobResponse(
            job=_job(self._dispatcher.poll(self._store.jobs.get(request.id)).status)
        )

    @rpc
    def FetchResult(
        self, request: pb.FetchResultRequest, context: ServicerContext
    ) -> Iterator[pb.FetchResultResponse]:
        job = self._store.jobs.get(request.id)
        for part in results.encode_result(self._delivery.result(job, self._dispatcher.poll(job))):
            yield pb.FetchResultResponse(result=part)
        self._store.jobs.note_delivery(job.id)  # At once, since a large result is worth dropping.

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

    def _submit_and_linger(self, job: AcceptedJob, matrix: Matrix | None) -> Progress:
        inbox: queue.SimpleQueue[Progress | None] = queue.SimpleQueue()
        with self._store.events.listening([job.id], lambda _, last: inbox.put(last)):
            progress = self._dispatcher.submit(job, matrix, watch=True)
            if progress.status.finished:
                return progress
            try:
                last = inbox.get(timeout=LINGER_SECONDS)
            except queue.Empty:
                last = None
        return last or self._dispatcher.poll(job, watch=True)

    def _submit_again(self, job: AcceptedJob, matrix: Matrix | None, age: float) -> Progress:
        left = self._retention - max(age, 0)
        if left <= 0 or self._store.jobs.may_be_dropped(job.id, left):
            raise no_such_job(job.id)  # It may well have finished, and must not be scored twice.
        progress = self._dispatcher.submit(job, matrix)
        RESUBMISSIONS.inc(progress.outcome == "accepted")
        return progress


def _job(status: JobStatus) -> job_pb2.Job:
    return records.encode(status, job_pb2.Job())
