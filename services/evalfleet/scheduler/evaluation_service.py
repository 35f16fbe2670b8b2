"""What clients call. `waiting_service.py` has the calls that wait for jobs."""

import itertools
import queue
import threading
from collections.abc import Collection, Iterator
from typing import Any

from prometheus_client import Counter

from evalfleet.scheduler import admission
from evalfleet.scheduler.call import Call
from evalfleet.scheduler.delivery import Delivery
from evalfleet.scheduler.dispatcher import Dispatcher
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


class EvaluationService:
    def __init__(
        self,
        store: Store,
        dispatcher: Dispatcher,
        allowed: admission.Allowed,
        pools: Collection[str],
    ) -> None:
        self._store = store
        self._dispatcher = dispatcher
        self._delivery = Delivery(store, dispatcher)
        self._allowed = allowed
        self._pools = pools
        self._lingering = threading.Semaphore(MOST_LINGERING)

    def UploadWeights(
        self, requests: Iterator[pb.UploadWeightsRequest], call: Call
    ) -> pb.UploadWeightsResponse:
        first = next(requests, pb.UploadWeightsRequest())
        lifetime = records.seconds(first.lifetime) if first.HasField("lifetime") else 600
        named = self._store.weights.upload(
            (first.candidates, first.num_params),
            (arrays.unpack("packed", r.packed, FLOAT) for r in itertools.chain([first], requests)),
            checks.positive("lifetime", lifetime, 86_400),
            call.tenant,
        )
        call.audit("weights uploaded", digest=named.digest)
        return pb.UploadWeightsResponse(digest=named.digest)

    def UploadCode(
        self, requests: Iterator[pb.UploadCodeRequest], call: Call
    ) -> pb.UploadCodeResponse:
        self._allowed.check_code(call)
        digest = self._store.code.upload((r.data for r in requests), call.tenant)
        call.audit("code uploaded", digest=digest)
        return pb.UploadCodeResponse(digest=digest)

    def SubmitJob(self, request: pb.SubmitJobRequest, call: Call) -> pb.SubmitJobResponse:
        job, matrix = admission.admit(request, call, self._store, self._allowed)
        with admission.repeatable_if_lost(request.weights):
            return self._submit(request, job, matrix, call)

    def GetJob(self, request: pb.GetJobRequest, call: Call) -> pb.GetJobResponse:
        return pb.GetJobResponse(
            job=self._job(self._dispatcher.poll(self._delivery.job(request.id, call)).status)
        )

    def FetchResult(
        self, request: pb.FetchResultRequest, call: Call
    ) -> Iterator[pb.FetchResultResponse]:
        job = self._delivery.job(request.id, call)
        for part in results.encode_result(self._delivery.result(job, self._dispatcher.poll(job))):
            yield pb.FetchResultResponse(result=part)
        if call.takes_delivery(job.id):  # At once, since a large result is worth dropping.
            self._store.listings.note_delivery(job.id)

    def ListJobs(self, request: pb.ListJobsRequest, call: Call) -> pb.ListJobsResponse:
        limit = checks.integer("limit", request.limit or 100, 1, limits.LISTED_JOBS)
        listings = self._store.listings
        tenants = listings.tenants() if call.is_operator else [call.tenant]
        listed = [job for tenant in tenants for job in listings.active(tenant, 0, limit)]
        listed.sort(key=lambda job: job.status.create_time, reverse=True)
        ended = [job for tenant in tenants for job in listings.finished(tenant, limit)]
        listed += sorted(ended, key=_finish_time, reverse=True) if call.is_operator else ended
        # A job that finishes between the two reads is in both.
        statuses = {progress.status.id: progress.status for progress in listed}
        shown = [s for s in statuses.values() if s.candidates or not s.finished][:limit]
        return pb.ListJobsResponse(jobs=[self._job(s) for s in shown])

    def StopJob(self, request: pb.StopJobRequest, call: Call) -> pb.StopJobResponse:
        status = self._dispatcher.stop(self._delivery.job(request.id, call))
        call.audit("job stopped", job=status.id, state=status.state)
        return pb.StopJobResponse(job=self._job(status))

    def CancelJob(self, request: pb.CancelJobRequest, call: Call) -> pb.CancelJobResponse:
        status = self._dispatcher.cancel(self._delivery.job(request.id, call))
        call.audit("job cancelled", job=status.id, state=status.state)
        return pb.CancelJobResponse(job=self._job(status))

    def GetStatus(self, request: pb.GetStatusRequest, call: Call) -> pb.GetStatusResponse:
        status = fleet_status(self._store, self._pools, None if call.is_operator else call.tenant)
        return records.encode(status, pb.GetStatusResponse())

    def _submit(
        self, request: pb.SubmitJobRequest, job: AcceptedJob, matrix: Matrix | None, call: Call
    ) -> pb.SubmitJobResponse:
        if request.HasField("age"):
            progress = self._submit_again(job, matrix, call, records.seconds(request.age))
        elif request.linger and self._lingering.acquire(blocking=False):
            try:
                progress = self._submit_and_linger(job, matrix, call)
            finally:
                self._lingering.release()
            if request.accept_outcomes and (parts := self._delivery.as_stored(job, progress, call)):
                return self._answer(progress, outcomes=parts)
            result = self._delivery.if_small(job, progress)
            self._delivery.handed_over(job.id, result, call)
            return self._answer(progress, result=result)
        else:
            progress = self._dispatcher.submit(job, matrix, call)
        return self._answer(progress)

    def _submit_and_linger(self, job: AcceptedJob, matrix: Matrix | None, call: Call) -> Progress:
        inbox: queue.SimpleQueue[Progress | None] = queue.SimpleQueue()
        with self._store.events.listening([job.id], lambda _, last: inbox.put(last)):
            progress = self._dispatcher.submit(job, matrix, call, watch=True)
            if progress.finished:
                return progress
            try:
                last = inbox.get(timeout=LINGER_SECONDS)
            except queue.Empty:
                last = None
        return last or self._dispatcher.poll(job, watch=True)

    def _submit_again(
        self, job: AcceptedJob, matrix: Matrix | None, call: Call, age: float
    ) -> Progress:
        left = self._dispatcher.retention - max(age, 0)
        if left <= 0 or self._store.listings.may_be_dropped(job.id, left):
            raise no_such_job(job.id)  # It may well have finished, and must not be scored twice.
        progress = self._dispatcher.submit(job, matrix, call)
        RESUBMISSIONS.inc(progress.outcome == "accepted")
        return progress

    def _answer(self, progress: Progress, **ending: Any) -> pb.SubmitJobResponse:
        answer = pb.SubmitJobResponse(**ending)
        records.encode(self._dispatcher.explained(progress.status), answer.job)
        return answer

    def _job(self, status: JobStatus) -> job_pb2.Job:
        return records.encode(self._dispatcher.explained(status), job_pb2.Job())


def _finish_time(job: Progress) -> float:
    return job.status.create_time.timestamp() + job.lifetime
