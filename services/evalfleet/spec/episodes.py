"""A batch's episodes while they are being played."""

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec.job import Batch
from evalfleet.spec.report import Outcomes
from evalfleet.spec.seeds import GOLDEN, scramble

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
    """

    def __init__(self, batch: Batch, agents: int, memory_sizes: list[int]) -> None:
        count = len(batch)
        self.rows = np.ascontiguousarray(batch.rows, np.int64)
        self.seeds = batch.seeds.astype(np.int64)
        self.stops, self.starts = np.zeros((2, count), np.int64)
        self.outcomes = Outcomes.blank(count)
        self.outcomes.returns[:] = 0
        self.terminated = np.zeros(count, np.bool_)
        self.seconds = np.zeros(count)
        offsets = np.arange(agents, dtype=np.uint64) * np.uint64(GOLDEN)
        self.noise = scramble(self.seeds.view(np.uint64)[:, None] + offsets & np.uint64(2**63 - 1))
        self.memory_sizes = memory_sizes
        self.memories = np.full((count, sum(memory_sizes)), np.nan, np.float32)
        self.replays: dict[int, NDArray[np.float64]] = {}

    def __len__(self) -> int:
        return len(self.seeds)

    @property
    def ok(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.outcomes.returns)
