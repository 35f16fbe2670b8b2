"""Chooses the software for a job, in a pool whose evaluators differ."""

import threading
import time
from collections import Counter

from cachetools import LRUCache, TTLCache

from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.software import UNSTATED

# When Redis has been away, evaluators show themselves again one by one within this time.
ABSENCE_SECONDS = 2.0


class Placement:
    """Its memory is a hint that may be lost. `live` counts the pool's workers by software."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._compiles: LRUCache[tuple[int, str], bool] = LRUCache(16384)
        self._last: LRUCache[int, str] = LRUCache(4096)
        self._missed: TTLCache[tuple[str, str], float] = TTLCache(4096, 5 * ABSENCE_SECONDS)

    def learn(self, job: AcceptedJob, software_id: str, engine: str = "") -> None:
        """With no engine, the software has refused the job."""
        with self._lock:
            self._compiles[job.cost_key, software_id] = engine == "compiled"
            if engine:
                self._last[job.cost_key] = software_id

    def first_choice(self, job: AcceptedJob, live: Counter[str]) -> str:
        """Empty leaves it to the first claim. A series of like jobs keeps to one software."""
        with self._lock:
            has_choice = len(live) > 1 and job.cost_key in self._last
        return self.ranked(job, live)[0].removeprefix(UNSTATED) if has_choice else ""

    def ranked(self, job: AcceptedJob, live: Counter[str]) -> list[str]:
        """First what compiles the job, then what ran its like, unless that has few workers."""

        def merit(one: str) -> tuple[bool, bool, int]:
            weight = 4 if one == self._last.get(job.cost_key) else 1
            return (
                one != UNSTATED,
                self._compiles.get((job.cost_key, one), False),
                weight * live[one],
            )

        with self._lock:
            return sorted(sorted(live), key=merit, reverse=True)

    def maybe_faster(self, job: AcceptedJob, slow: str, live: Counter[str]) -> list[str]:
        """Other software that may compile a job which the `slow` one did not."""
        others = [one for one in self.ranked(job, live) if one not in (UNSTATED, slow)]
        with self._lock:
            return [one for one in others if self._compiles.get((job.cost_key, one), True)]

    def has_gone(self, pool: str, software_id: str, live: Counter[str]) -> bool:
        """Whether it has been absent for a while, with other software there to take its jobs."""
        with self._lock:
            if software_id in live or not live:
                self._missed.pop((pool, software_id), None)
                return False
            now = time.monotonic()
            since = self._missed[pool, software_id] = self._missed.get((pool, software_id), now)
        return now - since >= ABSENCE_SECONDS
