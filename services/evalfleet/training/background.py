"""One checkpoint's way through a fleet, on a thread of its own."""

import threading
from collections.abc import Collection
from concurrent.futures import Future

from evalfleet.analysis.statistics import summarize
from evalfleet.client import Job
from evalfleet.client.interrupts import cancel_briefly
from evalfleet.spec.errors import JobCancelledError, UnavailableError
from evalfleet.spec.models import Reference
from evalfleet.spec.weights import Matrix
from evalfleet.training.evaluation import Evaluation
from evalfleet.training.plan import Checkpoint, Plan


class BackgroundJob:
    """Publishes the checkpoint if the plan has a name, submits it, and waits for its score.

    Attributes:
        evaluation: Its score, or the error that stood in the way.
        is_optional: If set, it is not sent where the job before it found the service away.
    """

    def __init__(self, plan: Plan, checkpoint: Checkpoint) -> None:
        self._plan, self.checkpoint, self.is_optional = plan, checkpoint, False
        self.evaluation: Future[Evaluation] = Future()
        self._found_service: Future[bool] = Future()
        self._version: int | None = None
        self._job: Job | None = None
        self._is_cancelled = False

    def start(self, after: "BackgroundJob | None") -> None:
        """It is sent once `after` has been, so that versions are numbered in order."""
        turn = after._found_service if after else None
        # A daemon, so that a program can end while its service is away.
        threading.Thread(
            target=self._run, args=(turn,), name="evalfleet-scorer", daemon=True
        ).start()

    def _run(self, turn: Future[bool] | None) -> None:
        try:
            job = self._job = self._send_in_turn(turn)
            if self._is_cancelled:  # While it was being sent
                job.cancel()
            result = job.result(progress=False)
            step, summary = self.checkpoint.step, summarize(result.returns)
            self.evaluation.set_result(Evaluation(self._version, step, summary, result))
        except BaseException as error:  # The learner's thread raises it, or warns of it.
            self.evaluation.set_exception(error)

    def _send_in_turn(self, turn: Future[bool] | None) -> Job:
        found_service = True
        try:
            if turn and not turn.result() and self.is_optional:
                raise UnavailableError("the service was away when training ended")
            if self._is_cancelled:
                raise JobCancelledError("it was cancelled before it was sent")
            return self._send()
        except UnavailableError:
            found_service = False
            raise
        finally:
            self._found_service.set_result(found_service)

    def _send(self) -> Job:
        fleet, name, agent = self._plan.fleet, self._plan.name, self.checkpoint.agent
        weights: Matrix | Reference = self.checkpoint.weights
        if name:
            self._version = fleet.publish(
                name,
                agent.policy,
                agent.weights,
                metadata=agent.metadata,
                keep_last=self._plan.keep_last,
            )
            weights = Reference(name, self._version)
        return Job(fleet._backend().submit(self.checkpoint.spec, weights), fleet._backend)


def cancel_all(jobs: Collection[BackgroundJob]) -> None:
    """It waits only briefly for a service that is away."""
    for one in jobs:
        one._is_cancelled = True
    if sent := [one._job for one in jobs if one._job]:
        cancel_briefly(lambda: [job.cancel() for job in sent])
