"""Wakes whoever waits for a job when it finishes."""

import contextlib
import queue
import threading
from collections.abc import Iterator

from evalfleet.spec.errors import EvalfleetError
from evalfleet.store import keys
from evalfleet.store.connection import Connection
from evalfleet.store.progress import Progress

# A job's last progress, or None if it ended elsewhere and has to be read.
Inbox = queue.SimpleQueue[Progress | None]


class Events:
    """A wake-up is lost while Redis is away, so a waiter also looks for itself now and then."""

    def __init__(self, connection: Connection) -> None:
        self._redis = connection
        self._lock = threading.Lock()
        self._waiters: dict[str, set[Inbox]] = {}

    @contextlib.contextmanager
    def finish_of(self, job_id: str) -> Iterator[Inbox]:
        """Other processes announce only the jobs that `Jobs` has been told to watch."""
        inbox = Inbox()
        with self._lock:
            self._waiters.setdefault(job_id, set()).add(inbox)
        try:
            yield inbox
        finally:
            with self._lock:
                self._waiters[job_id].remove(inbox)
                if not self._waiters[job_id]:
                    del self._waiters[job_id]

    def announce(self, job_id: str, last: Progress | None) -> None:
        with self._lock:
            for inbox in self._waiters.get(job_id, ()):
                inbox.put(last)

    def listen(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                for job_id in self._redis.messages(keys.FINISH_CHANNEL, stopping):
                    self.announce(job_id.decode(errors="replace"), None)
            except EvalfleetError:
                stopping.wait(0.2)
