"""Reads a finished job's result for a client."""

from evalfleet.scheduler.call import Call
from evalfleet.scheduler.dispatcher import Dispatcher
from evalfleet.spec.errors import JobNotFoundError, UnavailableError
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.result import Result
from evalfleet.spec.status import no_such_job, why_no_result
from evalfleet.store import Progress, Store
from evalfleet.store.result_parts import is_pointer
from evalfleet.v1 import job_pb2
from evalfleet.wire import results


class Delivery:
    def __init__(self, store: Store, dispatcher: Dispatcher) -> None:
        self._store = store
        self._dispatcher = dispatcher

    def job(self, job_id: str, call: Call) -> AcceptedJob:
        """Raises JobNotFoundError unless the caller may see it."""
        if not call.may_see(job_id):
            raise no_such_job(job_id)
        return self._store.jobs.get(job_id)

    def result(self, job: AcceptedJob, progress: Progress) -> Result:
        """Raises why there is none, if the job is not done."""
        if progress.status.state != "done":
            raise why_no_result(progress.status)
        try:
            result = self._store.jobs.result(job, progress)
        except JobNotFoundError:
            self._check_same_run(job, progress)
            raise
        if not progress.results:
            self._check_same_run(job, progress)
        return result

    def whole(self, job: AcceptedJob, progress: Progress) -> job_pb2.Result | None:
        """The result, if one message holds it."""
        result = self.result(job, progress)
        return next(results.encode_result(result)) if results.count_parts(result) == 1 else None

    def if_small(self, job: AcceptedJob, progress: Progress) -> job_pb2.Result | None:
        # A result that may well be too large would be assembled only to be measured.
        fits = (
            job.total <= results.EPISODES_A_PART or job.spec.open_ended
        ) and not job.spec.collect
        return self.whole(job, progress) if fits and progress.status.state == "done" else None

    def as_stored(
        self, job: AcceptedJob, progress: Progress, call: Call
    ) -> dict[int, bytes] | None:
        """Each task's outcomes, if all that the result is made of came with the job's end."""
        starts, parts = progress.results[::2], progress.results[1::2]
        if not (job.total and parts) or job.spec.open_ended or any(map(is_pointer, parts)):
            return None
        self._note_delivery(job.id, call)
        return dict(zip(map(int, starts), parts, strict=True))

    def handed_over(
        self, job_id: str, result: job_pb2.Result | None, call: Call
    ) -> job_pb2.Result | None:
        """Gives `result`. If there is one, the job need not be kept for long."""
        if result is not None:
            self._note_delivery(job_id, call)
        return result

    def _note_delivery(self, job_id: str, call: Call) -> None:
        if call.takes_delivery(job_id):
            self._store.listings.delivered.append(job_id)

    def _check_same_run(self, job: AcceptedJob, before: Progress) -> None:
        """A failover between two reads can undo a job's end, and the job may then end again."""
        now = self._dispatcher.poll(job)
        if (now.status, now.lifetime) != (before.status, before.lifetime):
            raise UnavailableError(f"Redis lost the end of job {job.id}, which goes on")
