"""The calls of `EvaluationService` that wait for jobs. None holds a thread while it waits."""

import contextlib

from evalfleet.scheduler import admission
from evalfleet.scheduler.call import Call
from evalfleet.scheduler.delivery import Delivery
from evalfleet.scheduler.dispatcher import Dispatcher
from evalfleet.scheduler.serving import Steps, pausing
from evalfleet.scheduler.waiters import Waiters
from evalfleet.spec import checks
from evalfleet.spec.errors import InvalidJobError, JobNotFoundError
from evalfleet.spec.tenants import LONGEST_ID
from evalfleet.store import Progress, Store
from evalfleet.v1 import evaluation_service_pb2 as pb
from evalfleet.v1 import job_pb2
from evalfleet.wire import records, results

QUIET_SECONDS = 5.0  # The pause of a call that sends no progress.
PROGRESS_INTERVAL = 0.25
UPDATES_A_SECOND = 200  # In all. With many waiters, each hears of its job's progress less often.
# Our client notices its time-out only when an update comes, and sets a deadline this much later.
DEADLINE_MARGIN = 10.0
MOST_IDS = 1_000


class WaitingService:
    def __init__(
        self,
        store: Store,
        dispatcher: Dispatcher,
        allowed: admission.Allowed,
        waiters: Waiters,
    ) -> None:
        self._store = store
        self._dispatcher = dispatcher
        self._delivery = Delivery(store, dispatcher)
        self._allowed = allowed
        self._waiters = waiters

    @pausing
    def Evaluate(self, request: pb.EvaluateRequest, call: Call) -> Steps[pb.EvaluateResponse]:
        job, matrix = admission.admit(request, call, self._store, self._allowed)
        if job.spec.until_stopped:
            raise InvalidJobError("until_stopped: expected it in SubmitJob, which gives an id")
        if job.total > results.EPISODES_A_PART and not job.spec.steps:
            expected = f"at most {results.EPISODES_A_PART:,} in one call (SubmitJob takes more)"
            raise checks.invalid("episodes", expected, job.total)
        try:
            with self._waiters.add([job.id], call.context) as waiter:
                with admission.repeatable_if_lost(request.weights):
                    progress = self._dispatcher.submit(job, matrix, call, watch=True)
                while not progress.finished:
                    yield waiter.pause(QUIET_SECONDS)
                    progress = waiter.ended.pop(job.id, None) or self._dispatcher.poll(job, True)
        except BaseException:
            if not request.request_id:  # Nobody could ask for it again.
                with contextlib.suppress(JobNotFoundError):  # It was refused.
                    self._dispatcher.cancel(job)
            raise
        result = self._delivery.handed_over(job.id, self._delivery.whole(job, progress), call)
        if result is None:
            raise InvalidJobError(f"the result needs parts: FetchResult has it as {job.id}")
        yield pb.EvaluateResponse(job=self._job(progress), result=result)

    @pausing
    def WatchJob(self, request: pb.WatchJobRequest, call: Call) -> Steps[pb.WatchJobResponse]:
        job = self._delivery.job(request.id, call)
        with self._waiters.add([job.id], call.context) as waiter:
            progress = self._dispatcher.poll(job, watch=True)
            while not progress.finished:
                yield pb.WatchJobResponse(job=self._job(progress))
                yield waiter.pause(self._until_next_update(call))
                progress = waiter.ended.pop(job.id, None) or self._dispatcher.poll(job, True)
        result = self._delivery.if_small(job, progress) if request.include_result else None
        yield pb.WatchJobResponse(
            job=self._job(progress), result=self._delivery.handed_over(job.id, result, call)
        )

    @pausing
    def AwaitJobs(self, request: pb.AwaitJobsRequest, call: Call) -> Steps[pb.AwaitJobsResponse]:
        checks.integer("ids (their number)", len(ids := list(request.ids)), 1, MOST_IDS)
        checks.integer("ids (the longest)", max(map(len, ids)), 1, LONGEST_ID)
        if unseen := [job_id for job_id in ids if not call.may_see(job_id)]:
            yield pb.AwaitJobsResponse(unknown_ids=unseen)
            return
        with self._waiters.add(ids, call.context) as waiter:
            if not (ended := self._store.events.check(ids)):
                yield waiter.pause(QUIET_SECONDS)
        yield self._news_of(dict.fromkeys(ended) | waiter.ended or {ids[0]: None}, call)

    def _until_next_update(self, call: Call) -> float:
        share = len(self._waiters) / UPDATES_A_SECOND
        return max(min(share, call.context.time_remaining() - DEADLINE_MARGIN), PROGRESS_INTERVAL)

    def _news_of(self, jobs: dict[str, Progress | None], call: Call) -> pb.AwaitJobsResponse:
        """As many of them as one message holds."""
        answer, room = pb.AwaitJobsResponse(), results.PART_BYTES
        for job_id, last in jobs.items():
            try:
                job = self._store.jobs.get(job_id)
                progress = last or self._dispatcher.poll(job, watch=True)
                result = self._delivery.if_small(job, progress)
            except (JobNotFoundError, InvalidJobError):
                answer.unknown_ids.append(job_id)
                continue
            awaited = pb.AwaitedJob(job=self._job(progress), result=result)
            if (room := room - awaited.ByteSize()) < 0 and answer.jobs:
                break
            answer.jobs.append(awaited)
            self._delivery.handed_over(job_id, result, call)
        return answer

    def _job(self, progress: Progress) -> job_pb2.Job:
        return records.encode(self._dispatcher.explained(progress.status), job_pb2.Job())
