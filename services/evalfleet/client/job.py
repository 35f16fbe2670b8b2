"""A submitted job."""

import contextlib
import inspect
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from concurrent.futures import Future

from evalfleet.client.backend import Backend, Ending
from evalfleet.client.interrupts import cancel_briefly
from evalfleet.client.progress import ProgressDisplay
from evalfleet.spec import checks
from evalfleet.spec.errors import EvalfleetError, ResultTimeoutError
from evalfleet.spec.result import Result, raise_if_unscored
from evalfleet.spec.status import JobStatus, why_no_result


class Job:
    """A handle on a job. `id` names it to `Fleet.job` and to `evalfleet cancel`."""

    def __init__(
        self, job_id: str, backend: Callable[[], Backend], ending: Ending | None = None
    ) -> None:
        self.id = job_id
        self._ending = ending
        self._backend = backend
        self._shown = False
        self._warns = True
        self._watches: dict[int, Future[None]] = {}  # By process, since a fork copies no thread
        self._callbacks: dict[int, Future[None]] = {}

    def __repr__(self) -> str:
        return f"Job({self.id!r})"

    def result(self, timeout: float | None = None, *, progress: bool | None = None) -> Result:
        """Wait for the scores. Ctrl-C cancels the job.

        Args:
            timeout: The seconds to wait. By default there is no limit.
            progress: Whether to show a bar. By default long work on a terminal does.

        Raises:
            InvalidJobError: The job cannot run.
            EvaluationError: An episode failed, and the job has no `failure_fitness`.
            ResultTimeoutError: The time is up. The job goes on.
            JobCancelledError, DeadlineExceededError: The job was stopped.
            JobNotFoundError: The job has expired or was lost.
        """
        if timeout is not None:
            timeout = min(checks.number("timeout", timeout, low=0), 1e9)
        result = self._finish(timeout, progress)[1]
        if result is None:
            raise EvalfleetError(f"job {self.id} was a dry run, and has no scores")
        raise_if_unscored(result)
        return result

    def status(self) -> JobStatus:
        return self._ending[0] if self._ending else self._backend().get_job(self.id)

    def done(self) -> bool:
        """Whether `result` would return, or raise, without waiting."""
        return self.status().finished

    def add_done_callback(self, callback: Callable[["Job"], object]) -> None:
        """Call `callback(job)` when the job ends in any way, or can no longer be followed.

        It runs on another thread, or at once if that is already known. What it raises is logged.
        """
        new: Future[None] = Future()
        if (turn := self._callbacks.setdefault(os.getpid(), new)) is new:
            if (watch := self._watched()).done():
                turn.set_result(None)
            else:  # A callback may block, so it does not run on the thread that follows all jobs.
                caller = threading.Thread(target=turn.set_result, args=(None,), daemon=True)
                watch.add_done_callback(lambda _: caller.start())
        turn.add_done_callback(lambda _: callback(self))

    def stop(self) -> None:
        """End a job that has `until_stopped` or `steps`. `result` then gives what it has.

        That is its first episodes up to one that has not ended, and never fewer than one.
        """
        if not self._ending:  # The fleet may have forgotten a job whose result is here.
            self._backend().stop(self.id)

    def cancel(self) -> bool:
        """Stop the job and its running work. Gives False if it had already ended another way."""
        status = self._ending[0] if self._ending else self._backend().cancel(self.id)
        return status.state == "cancelled"

    def _round_result(self, progress: bool | None) -> Result:
        return self._as_round().result(progress=progress)

    def _as_round(self) -> "Job":
        """It is one round of a race, which gives its own warnings at its end."""
        self._warns = False
        return self

    def _finish(self, timeout: float | None, progress: bool | None) -> Ending:
        ending = self._ending if self._ending and self._shown else self._wait(timeout, progress)
        if ending[0].state != "done":
            raise why_no_result(ending[0])
        return ending

    def _wait(self, timeout: float | None, progress: bool | None) -> Ending:
        try:
            with contextlib.closing(ProgressDisplay(progress)) as display:
                status, result = self._ending or self._backend().wait(
                    self.id, timeout, display.show
                )
                display.show(status)
        except KeyboardInterrupt:
            cancel_briefly(self.cancel)
            raise
        if status.finished:
            self._ending, self._shown = (status, result), True
            if self._warns:
                warn(result.warnings if result else [status.warning])
        return status, result

    def _watched(self) -> Future[None]:
        """It is done when the job has ended or cannot be followed. Its callbacks must not block."""

        def end(ending: Ending | None) -> None:
            self._ending = self._ending or ending
            watch.set_result(None)

        new: Future[None] = Future()
        if (watch := self._watches.setdefault(os.getpid(), new)) is new:
            try:
                if self._ending:
                    end(None)
                else:
                    self._backend().watch(self.id, end)
            except EvalfleetError:  # Whoever asks for the result meets it again.
                end(None)
        return watch


def as_completed(jobs: Iterable[Job], timeout: float | None = None) -> Iterator[Job]:
    """Yield each job as it ends. Raises ResultTimeoutError after `timeout` seconds in all."""
    by_watch = {job._watched(): job for job in jobs}
    try:
        for watch in futures.as_completed(list(by_watch), timeout):
            yield by_watch.pop(watch)
    except TimeoutError:
        raise ResultTimeoutError(f"{len(by_watch)} jobs have not ended after {timeout} s") from None


def warn(texts: Iterable[str]) -> None:
    for text in filter(None, texts):
        warnings.warn(text, RuntimeWarning, stacklevel=_frames_to_the_user())


def _frames_to_the_user() -> int:
    frame, count = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith("evalfleet."):
        frame, count = frame.f_back, count + 1
    return count
