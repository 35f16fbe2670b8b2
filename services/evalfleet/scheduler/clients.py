"""Remembers each client's latest jobs, so that one with many does not crowd out the others."""

import threading
from collections import deque

from cachetools import LRUCache

FEW_JOBS = 8
MOST_CLIENTS = 16_384


class Clients:
    """A client is a connection. What is forgotten here only makes it count as new."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: LRUCache[str, deque[str]] = LRUCache(MOST_CLIENTS)

    def earlier_jobs(self, client: str) -> tuple[str, str]:
        """As `Submitter.earlier` has them."""
        with self._lock:
            jobs = self._latest.get(client) or ("",)
            return jobs[-1], jobs[0]

    def add(self, client: str, job_id: str) -> None:
        with self._lock:
            if (jobs := self._latest.get(client)) is None:
                jobs = self._latest[client] = deque([""], FEW_JOBS)
            jobs.append(job_id)
