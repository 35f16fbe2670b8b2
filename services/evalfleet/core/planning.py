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

# The torch engine batches within a task, so its tasks fill a batch however long that takes.
TORCH_BATCH = 64  # Twice this with a device, where half step while the rest are computed.
MOST_TORCH_WEIGHT_BYTES = 256 * 2**20


class Planner:
    """Sizes tasks from what like ones have cost. Its memory is a hint that may be lost."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._measured: LRUCache[tuple[str, Setup], tuple[float, float]] = LRUCache(1024)
        self._batches: LRUCache[tuple[str, Setup], int] = LRUCache(1024)

    def learn(self, job: AcceptedJob, report: Report) -> None:
        if not len(report.outcomes) or report.seconds <= 0:
            return
        key = job.spec.pool, job.spec.setup
        with self._lock:
            seconds, episodes = self._measured.get(key, (0.0, 0.0))
            # The past fades, since episodes lengthen as a population improves.
            self._measured[key] = seconds / 2 + report.seconds, episodes / 2 + len(report.outcomes)
            if report.engine == "torch":
                usual = TORCH_BATCH * (1 if report.device == "cpu" else 2)
                self._batches[key] = job.spec.max_batch or usual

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
        fewest = self._full_batch(job, workers)
        tasks: list[range] = []
        while planned < job.total and open_tasks + len(tasks) < 2 * workers:
            size = 1 if cost is None else _task_size(job, job.total - planned, workers, cost)
            size = min(max(size, fewest), job.total - planned)
            tasks.append(range(planned, planned + size))
            planned += size
        return tasks

    def _full_batch(self, job: AcceptedJob, workers: int) -> int:
        with self._lock:
            batch = self._batches.get((job.spec.pool, job.spec.setup), 1)
        rows = max(MOST_TORCH_WEIGHT_BYTES // job.weights.row_bytes, 1)
        return min(batch, math.ceil(job.total / workers), rows * job.spec.episodes_each)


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
