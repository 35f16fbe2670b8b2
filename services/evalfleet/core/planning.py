"""Cuts jobs into tasks. How a job is cut changes its speed, never its result."""

import math
import threading

from cachetools import LRUCache

from evalfleet.core.job import AcceptedJob
from evalfleet.core.report import Report
from evalfleet.core.spec import Setup

# A longer task holds up other jobs and loses more to a fault; a shorter one is mostly overhead.
LONGEST_SECONDS = 0.4
SHORTEST_SECONDS = 0.015
# Work this small is finished sooner than it is shared out.
UNSHARED_SECONDS = 0.001

MOST_EPISODES = 65_536
MOST_WEIGHT_BYTES = 16 * 2**20


class Planner:
    """Sizes tasks from what like ones have cost. Its memory is a hint that may be lost."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._measured: LRUCache[tuple[str, Setup], tuple[float, float]] = LRUCache(1024)

    def learn(self, job: AcceptedJob, report: Report) -> None:
        if not len(report.outcomes) or report.seconds <= 0:
            return
        key = job.spec.pool, job.spec.setup
        with self._lock:
            seconds, episodes = self._measured.get(key, (0.0, 0.0))
            # The past fades, since episodes lengthen as a population improves.
            self._measured[key] = seconds / 2 + report.seconds, episodes / 2 + len(report.outcomes)

    def seconds_an_episode(self, job: AcceptedJob) -> float | None:
        with self._lock:
            measured = self._measured.get((job.spec.pool, job.spec.setup))
        return measured and max(measured[0] / measured[1], 1e-9)

    def plan(self, job: AcceptedJob, planned: int, open_tasks: int, workers: int) -> list[range]:
        """The tasks after the first `planned` episodes that fill the job's window.

        The window is two tasks a worker: enough that none waits, and so few that another job's
        turn comes soon. A job with no episodes gets one empty task.
        """
        if not job.total:
            return [] if open_tasks else [range(0)]
        workers = max(workers, 1)
        cost = self.seconds_an_episode(job)
        tasks: list[range] = []
        while planned < job.total and open_tasks + len(tasks) < 2 * workers:
            size = 1 if cost is None else _task_size(job, job.total - planned, workers, cost)
            tasks.append(range(planned, planned + size))
            planned += size
        return tasks


def _task_size(job: AcceptedJob, remaining: int, workers: int, cost: float) -> int:
    # Tasks are whole units, and the units come out even over the workers.
    units = workers * max(job.total * cost // (workers * SHORTEST_SECONDS), 1)
    unit = math.ceil(max(job.total / units, UNSHARED_SECONDS / cost))
    # They shrink toward the end, so that the workers finish together.
    size = unit * max(remaining // (2 * workers * unit), 1)
    rows = max(MOST_WEIGHT_BYTES // job.weights.row_bytes, 1)
    limit = min(LONGEST_SECONDS / cost, rows * job.spec.episodes_each, MOST_EPISODES, remaining)
    return math.ceil(min(size, limit))


def split(task: range, parts: int) -> list[range]:
    size = max(math.ceil(len(task) / parts), 1)
    return [task[start : start + size] for start in range(0, len(task), size)] or [task]
