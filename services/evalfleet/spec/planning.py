"""Cuts jobs into tasks. How a job is cut changes its speed, never its result."""

import math
import threading
from typing import NamedTuple

from cachetools import LRUCache

from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.report import Report
from evalfleet.spec.software import from_tag

# A longer task holds up other jobs and loses more to a fault; a shorter one is mostly overhead.
LONGEST_SECONDS = 0.4
SHORTEST_SECONDS = 0.05
# About what a task costs a scheduler, which takes them one at a time.
HANDLING_SECONDS = 0.001

REFILLS_A_ROUND = 8
# A task that has taken so many times the longest begins no further episode.
OVERRUN = 2

MOST_EPISODES = 65_536
MOST_WEIGHT_BYTES = 16 * 2**20
MOST_REPORT_BYTES = 4 * 2**20

# These engines play a task's episodes side by side, so a task fills a batch however long it takes.
# For each, the batch on a CPU and on a GPU.
_BATCHES = {"torch": (128, 512), "warp": (32, 8192), "compiled": (1, MOST_EPISODES)}
MOST_BATCH_WEIGHT_BYTES = 256 * 2**20
MOST_WAVE_WEIGHT_BYTES = 512 * 2**20


def batch_of(engine: str, device: str) -> int:
    """How many episodes the engine plays at once, unless the job sets `max_batch`."""
    return _BATCHES.get(engine, (1, 1))[device != "cpu"]


class Cost(NamedTuple):
    """Sums over recent tasks, and the episodes that their engine wants at once.

    If whole episodes run `on_gpu`, sharing a job among the workers only makes the batch small.
    """

    episodes: float = 0
    seconds: float = 0
    report_bytes: float = 0
    batch: int = 1
    on_gpu: bool = False


class Planner:
    """Sizes tasks from what like ones have cost. Its memory is a hint that may be lost."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._costs: LRUCache[int, Cost] = LRUCache(4096)

    def learn(self, job: AcceptedJob, report: Report) -> None:
        if not len(report.outcomes) or report.seconds <= 0:
            return
        device = from_tag(report.device)[0]
        batch = batch_of(report.engine, device)
        of_one_candidate = min(report.batch, job.spec.episodes_each)
        with self._lock:
            before = self._costs.get(job.cost_key, Cost())
            expected = before.seconds * len(report.outcomes) / max(before.episodes, 1)
            if report.seconds > OVERRUN * max(expected, LONGEST_SECONDS):
                before = Cost()  # A great many quick episodes would outweigh these for long.
            # The past fades, since episodes lengthen as a population improves.
            self._costs[job.cost_key] = Cost(
                before.episodes / 2 + len(report.outcomes),
                before.seconds / 2 + report.seconds,
                before.report_bytes / 2 + report.outcomes.nbytes,
                (job.spec.max_batch or batch) if batch > 1 else of_one_candidate,
                device != "cpu" and report.engine != "torch",
            )

    def seconds_an_episode(self, job: AcceptedJob) -> float | None:
        cost = self._cost(job)
        return cost and cost.seconds / cost.episodes

    def plan(
        self, job: AcceptedJob, planned: int, open_tasks: int, workers: int, expected: int = 0
    ) -> list[range]:
        """The tasks after the first `planned` episodes that fill the job's window.

        A job with no episodes gets one empty task. For a budget of steps, `expected` is its
        `expected_episodes`.
        """
        if not job.total:
            return [] if open_tasks else [range(0)]
        workers = max(workers, 1)
        total = min(max(expected, workers), job.total) if job.spec.steps else job.total
        cost = self._cost(job)
        tasks: list[range] = []
        # On Warp, one episode takes about as long as a full batch.
        most = 1 if job.spec.engine == "warp" and not cost else window(workers)
        while planned < total and open_tasks + len(tasks) < most:
            size = _task_size(job, total, total - planned, workers, cost) if cost else 1
            tasks.append(range(planned, planned + size))
            planned += size
        return tasks

    def cut(self, job: AcceptedJob, rest: range, workers: int) -> int:
        """Into how many tasks to cut what an overrun left, if the job's window has the room."""
        cost, workers = self._cost(job), max(workers, 1)
        size = _task_size(job, len(rest), len(rest), workers, cost) if cost else 1
        return math.ceil(len(rest) / size)

    def _cost(self, job: AcceptedJob) -> Cost | None:
        with self._lock:
            return self._costs.get(job.cost_key)


def time_limit(workers: int) -> float:
    """The seconds after which a task hands back the episodes that it has not begun."""
    return OVERRUN * max(LONGEST_SECONDS, workers * HANDLING_SECONDS)


def window(workers: int) -> int:
    """A job's most open tasks: no worker waits, and another job's turn comes soon."""
    return 2 * max(workers, 1)


def is_time_to_refill(open_tasks: int, workers: int) -> bool:
    """Whether the commit that leaves so many tasks open should be the one to plan more.

    In a large fleet many commits run at once, and all but one of their plans would be wasted.
    """
    return open_tasks % (1 + workers // REFILLS_A_ROUND) == 0


def expected_episodes(total: int, budget: int | None, done: int, steps: int) -> int:
    """How many episodes a job is expected to run, given those that have ended and their steps."""
    if not budget:
        return total
    return min(max(math.ceil(1.02 * budget * done / max(steps, 1)), done + (steps < budget)), total)


def _task_size(job: AcceptedJob, total: int, remaining: int, workers: int, cost: Cost) -> int:
    seconds = cost.seconds / cost.episodes
    work = total * seconds
    # Past so many, another worker would add more handling than it saved.
    sharers = max(min(workers, int(math.sqrt(work / HANDLING_SECONDS))), 1)
    # In a large fleet, tasks that are shorter than this would only wait to be committed.
    a_round = sharers * HANDLING_SECONDS
    # Tasks are whole units, and the units come out even over the workers.
    units = sharers * max(work // (sharers * max(SHORTEST_SECONDS, a_round)), 1)
    unit = math.ceil(total / units)
    # They shrink toward the end, so that the workers finish together.
    size = unit * max(round(remaining / (1.5 * sharers * unit)), 1)
    longest = max(LONGEST_SECONDS, a_round)
    size = math.ceil(min(size, longest / seconds, _within(job, MOST_WEIGHT_BYTES)))
    share = min(math.ceil(total / workers), _within(job, MOST_BATCH_WEIGHT_BYTES))
    full_batch = min(cost.batch, _within(job, MOST_WAVE_WEIGHT_BYTES) if cost.on_gpu else share)
    reportable = math.ceil(MOST_REPORT_BYTES * cost.episodes / cost.report_bytes)
    return min(max(size, full_batch), reportable, MOST_EPISODES, remaining)


def _within(job: AcceptedJob, weight_bytes: int) -> int:
    """The episodes whose rows fit in so many bytes, and at least one row's."""
    return max(weight_bytes // job.row_bytes, 1) * job.spec.episodes_each


def split(task: range, parts: int) -> list[range]:
    size = max(math.ceil(len(task) / parts), 1)
    return [task[start : start + size] for start in range(0, len(task), size)] or [task]
