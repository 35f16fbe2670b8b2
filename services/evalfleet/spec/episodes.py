"""A batch's episodes while they are being played."""

from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec.job import Batch
from evalfleet.spec.report import Outcomes

Indices = NDArray[np.int64]


class Episodes:
    """Each array has a row an episode. A loop reads where one starts, and writes where it stopped.

    Attributes:
        rows, seeds: Its row of the weights, and what the environment is reset with.
        stops: The length at which the loop stops it.
        outcomes: Its return and length so far, and whether the environment truncated it.
        terminated: Whether the environment terminated it.
        seconds: Its time so far, if the job has a time-out.
        noise: The state of each agent's generator.
        memories: The agents' memories end to end, if they are wanted. NaN stands for a fresh value.
        replays: For some, the `(steps, controls)` actions to take first, which are not scored.
        starts: The length that it had when the environment was last reset, less replayed steps.
        kept: How many are played. The later ones are left to another task.
    """

    def __init__(self, batch: Batch, noise: NDArray[np.uint64], memory_sizes: list[int]) -> None:
        count = len(batch)
        self.rows = np.ascontiguousarray(batch.rows, np.int64)
        self.seeds = batch.seeds.astype(np.int64)
        self.stops, self.starts = np.zeros(count, np.int64), np.zeros(count, np.int64)
        self.outcomes = Outcomes(np.zeros(count), np.zeros(count, np.int32), np.zeros(count, bool))
        self.terminated, self.seconds = np.zeros(count, np.bool_), np.zeros(count)
        self.noise, self.memory_sizes = noise, memory_sizes
        self.memories = np.empty((count, sum(memory_sizes)), np.float32)
        self.memories.fill(np.nan)
        self.replays: dict[int, NDArray[np.float64]] = {}
        self.kept, self._deadline = count, perf_counter() + batch.time_limit

    def __len__(self) -> int:
        return len(self.seeds)

    @property
    def ok(self) -> NDArray[np.bool_]:
        ok = ~np.isnan(self.outcomes.returns)
        ok[self.kept :] = False
        return ok

    def leave_if_late(self, episode: int) -> bool:
        """Whether this episode and all later ones are left. A loop asks before it begins one."""
        if 0 < episode < self.kept and perf_counter() > self._deadline:
            self.kept = episode
        return episode >= self.kept
