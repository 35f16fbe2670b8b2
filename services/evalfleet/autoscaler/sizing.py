"""How many pods a pool should have. No I/O, and no clock of its own."""

import math
from collections import deque
from dataclasses import dataclass

from evalfleet.autoscaler.pools import Pool
from evalfleet.spec.status import FleetStatus, PoolStatus


@dataclass(frozen=True)
class ScalingTimes:
    """In seconds.

    Attributes:
        target: A pool grows until its backlog would take no longer than this.
        cooldown: A pod goes only when it has not been needed for this long.
    """

    target: float
    cooldown: float


class Sizer:
    """Grows a pool at once, and shrinks it to the most that it needed within the cooldown.

    The pause between two generations is shorter than that, so it changes nothing.
    """

    def __init__(self, pool: Pool, times: ScalingTimes) -> None:
        self._pool, self._times = pool, times
        self._needs: deque[tuple[float, int]] = deque()  # (when, pods), the most pods first
        self._busy_since: dict[str, float] = {}
        self._workers, self._workers_since = 0, 0.0
        self._episodes_done: int | None = None
        self._answer: int | None = None

    def pods(self, status: FleetStatus, current: int, now: float) -> int:
        pool = self._pool
        backlog = next((p for p in status.pools if p.name == pool.name), PoolStatus(name=pool.name))
        need = max(
            math.ceil(self._workers_for(backlog, now) / pool.workers),
            self._long_busy_pods(status, now),
            int(self._worked_since_last_poll(backlog)),
            # A size that was not chosen here, by hand or before a restart, gets a cooldown too.
            current if current != self._answer else 0,
        )
        self._answer = min(max(self._most_needed(need, now), pool.min_pods), pool.max_pods)
        return self._answer

    def restart_cooldown(self) -> None:
        """Time in which the pool could not be seen must not count as idle."""
        self._answer = None

    def _workers_for(self, backlog: PoolStatus, now: float) -> float:
        if backlog.workers != self._workers:
            self._workers, self._workers_since = backlog.workers, now
        tasks = backlog.tasks_waiting + backlog.tasks_running
        if not backlog.jobs and not tasks:
            return 0
        workers = backlog.work_seconds / self._times.target
        # Slow episodes have no measured cost until the first ends, but others wait behind them.
        # Time spent waiting for a pod to start says nothing of that.
        if min(backlog.wait_seconds, now - self._workers_since) > self._times.target:
            workers = max(workers, min(tasks, 2 * backlog.workers))
        # An episode cannot be shared out. A dry run has none, and needs a worker all the same.
        return max(min(workers, backlog.episodes), 1)

    def _long_busy_pods(self, status: FleetStatus, now: float) -> int:
        """A job's last long episodes may be spread over more pods than they would fill."""
        self._busy_since = {
            evaluator.host: self._busy_since.get(evaluator.host, now)
            for evaluator in self._pool.pods_in(status)
            if evaluator.tasks
        }
        return sum(now - since >= self._times.target for since in self._busy_since.values())

    def _worked_since_last_poll(self, backlog: PoolStatus) -> bool:
        """A short job can come and go between two looks."""
        before, self._episodes_done = self._episodes_done, backlog.episodes_done
        return before is not None and backlog.episodes_done > before

    def _most_needed(self, need: int, now: float) -> int:
        needs = self._needs
        while needs and needs[-1][1] <= need:
            needs.pop()
        needs.append((now, need))
        while now - needs[0][0] > self._times.cooldown:
            needs.popleft()
        return needs[0][1]
