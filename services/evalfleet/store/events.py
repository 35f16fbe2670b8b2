"""Wakes whoever waits for a job when it finishes."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager

from evalfleet.core.errors import EvalfleetError
from evalfleet.store import keys
from evalfleet.store.connection import Connection


class Events:
    """A wake-up is lost while Redis is away, so a waiter also looks for itself now and then."""

    def __init__(self, connection: Connection) -> None:
        self._redis = connection
        self._lock = threading.Lock()
        self._waiters: defaultdict[str, set[threading.Event]] = defaultdict(set)

    @contextmanager
    def finish_of(self, job_id: str) -> Iterator[threading.Event]:
        event = threading.Event()
        with self._lock:
            self._waiters[job_id].add(event)
        try:
            yield event
        finally:
            with self._lock:
                self._waiters[job_id].remove(event)
                if not self._waiters[job_id]:
                    del self._waiters[job_id]

    def listen(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                with self._redis.translated(), closing(self._redis.client.pubsub()) as channel:
                    channel.subscribe(keys.FINISH_CHANNEL)
                    while not stopping.is_set():
                        message = channel.get_message(timeout=0.5)
                        if message and message["type"] == "message":
                            self._wake(message["data"].decode(errors="replace"))
            except EvalfleetError:
                stopping.wait(0.2)

    def _wake(self, job_id: str) -> None:
        with self._lock:
            for event in self._waiters.get(job_id, ()):
                event.set()
