"""Runs the steps of waiting calls, in turn for each connection."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor

STUCK_SECONDS = 1.0


class Turns:
    """A step blocks while its caller does not read, so a connection gets one thread at a time.

    A frozen client with a thousand calls then cannot take every thread. One stuck call must not
    stop the others on a proxy's connection either, so `relieve` adds a thread for those.
    """

    def __init__(self, threads: Executor) -> None:
        self._threads = threads
        self._lock = threading.Lock()
        self._queues: dict[str, deque[Callable[[], None]]] = {}
        self._began: dict[str, float] = {}  # Each connection's latest step

    def run(self, peer: str, step: Callable[[], None]) -> None:
        with self._lock:
            if peer in self._queues:
                return self._queues[peer].append(step)
            self._start(peer, deque([step]))

    def relieve(self, stopping: threading.Event) -> None:
        while not stopping.wait(STUCK_SECONDS / 2):
            with self._lock:
                for peer, steps in list(self._queues.items()):
                    if steps and time.monotonic() - self._began[peer] > STUCK_SECONDS:
                        self._start(peer, steps.copy())

    def _start(self, peer: str, steps: deque[Callable[[], None]]) -> None:
        self._queues[peer], self._began[peer] = steps, time.monotonic()
        self._threads.submit(self._work, peer, steps)

    def _work(self, peer: str, steps: deque[Callable[[], None]]) -> None:
        while True:
            with self._lock:
                if self._queues.get(peer) is not steps:  # Another thread has taken over.
                    return
                if not steps:
                    del self._queues[peer], self._began[peer]
                    return
                step, self._began[peer] = steps.popleft(), time.monotonic()
            step()
