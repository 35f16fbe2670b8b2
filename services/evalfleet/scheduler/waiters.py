"""The calls that wait for jobs. Each is woken by a job's end, by its caller's, or by the clock."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, InvalidStateError

from grpc import ServicerContext
from prometheus_client import Gauge

from evalfleet.spec.errors import EvalfleetError
from evalfleet.store import Progress
from evalfleet.store.events import Events

log = logging.getLogger(__name__)

TICK = 0.05
CHECK_INTERVAL = 1.0  # For ends whose announcement was lost.

WAITING_CALLS = Gauge("evalfleet_waiting_calls", "Calls that wait for jobs on this scheduler.")
AWAITED_JOBS = Gauge("evalfleet_awaited_jobs", "Jobs that calls on this scheduler wait for.")


class Waiter:
    """One call's wait.

    Attributes:
        ended: The jobs that have ended, each with its last progress if that is at hand.
        due: When the present pause is over, on the monotonic clock.
    """

    def __init__(self, context: ServicerContext) -> None:
        self.ended: dict[str, Progress | None] = {}
        self.due = float("inf")
        self._context = context
        self._pause: Future[None] = Future()
        context.add_callback(self.wake)

    def pause(self, seconds: float) -> Future[None]:
        """It is done once a job has ended, the caller has hung up or the time has passed."""
        self._pause = pause = Future[None]()
        self.due = time.monotonic() + seconds
        if self.ended or not self._context.is_active():
            self.wake()
        return pause

    def note_end(self, job_id: str, last: Progress | None) -> None:
        self.ended[job_id] = last
        self.wake()

    def wake(self) -> None:
        with contextlib.suppress(InvalidStateError):  # Something else has woken it.
            self._pause.set_result(None)


class Waiters:
    def __init__(self, events: Events) -> None:
        self._events = events
        self._waiters: set[Waiter] = set()
        WAITING_CALLS.set_function(self.__len__)
        AWAITED_JOBS.set_function(lambda: len(events.awaited()))

    def __len__(self) -> int:
        return len(self._waiters)

    @contextlib.contextmanager
    def add(self, job_ids: Sequence[str], context: ServicerContext) -> Iterator[Waiter]:
        self._waiters.add(waiter := Waiter(context))
        try:
            with self._events.listening(job_ids, waiter.note_end):
                yield waiter
        finally:
            self._waiters.remove(waiter)

    def keep_time(self, stopping: threading.Event) -> None:
        while not stopping.wait(TICK):
            now = time.monotonic()
            for waiter in [each for each in self._waiters.copy() if each.due <= now]:
                waiter.wake()

    def check_jobs(self, stopping: threading.Event) -> None:
        while not stopping.wait(CHECK_INTERVAL):
            try:
                for job_id in self._events.check(self._events.awaited()):
                    self._events.announce(job_id, None)
            except EvalfleetError:
                continue  # Each waiter meets it too, when its pause is over.
            except Exception:
                log.exception("a check of the awaited jobs failed")
