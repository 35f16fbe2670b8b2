"""Wakes whoever waits for a job when it finishes."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence

from evalfleet.spec.errors import EvalfleetError
from evalfleet.spec.tenants import is_job_id
from evalfleet.store import keys
from evalfleet.store.connection import Connection
from evalfleet.store.progress import Progress

# It gets a job's id, and its last progress or None if that has to be read. It must not block.
Listener = Callable[[str, Progress | None], object]

JOBS_A_SCRIPT = 256  # Redis serves nobody else while a script runs.


class Events:
    """A wake-up is lost while Redis is away, so `check` has to be called now and then."""

    def __init__(self, connection: Connection) -> None:
        self._redis = connection
        self._lock = threading.Lock()
        self._listeners: dict[str, list[Listener]] = {}

    @contextlib.contextmanager
    def listening(self, job_ids: Sequence[str], listener: Listener) -> Iterator[None]:
        """Other processes announce only the jobs that have been watched, by `Jobs` or `check`."""
        with self._lock:
            for job_id in job_ids:
                self._listeners.setdefault(job_id, []).append(listener)
        try:
            yield
        finally:
            with self._lock:
                for job_id in job_ids:
                    self._listeners[job_id].remove(listener)
                    if not self._listeners[job_id]:
                        del self._listeners[job_id]

    def awaited(self) -> list[str]:
        """The jobs that have a listener."""
        with self._lock:
            return list(self._listeners)

    def check(self, job_ids: Sequence[str]) -> list[str]:
        """Watch these jobs. Gives those that have ended already, or are not stored."""
        ended = [job_id for job_id in job_ids if not is_job_id(job_id)]
        known = list(filter(is_job_id, job_ids))
        for start in range(0, len(known), JOBS_A_SCRIPT):
            page = known[start : start + JOBS_A_SCRIPT]
            ended += [page[place] for place in self._redis.script("watch", [*map(keys.job, page)])]
        return ended

    def announce(self, job_id: str, last: Progress | None) -> None:
        with self._lock:
            for listener in self._listeners.get(job_id, ()):
                listener(job_id, last)

    def listen(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                for job_id in self._redis.messages(keys.FINISH_CHANNEL, stopping):
                    self.announce(job_id.decode(errors="replace"), None)
            except EvalfleetError:
                stopping.wait(0.2)
