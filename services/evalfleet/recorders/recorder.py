"""What a recorder is given, and the ways that most of them keep it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numba import types
from numpy.typing import NDArray

from evalfleet.jit import inline
from evalfleet.jit.loops import side_by_side
from evalfleet.jit.routines import Routine
from evalfleet.jit.vectors import WIDTH
from evalfleet.spec.episodes import Episodes, Indices
from evalfleet.spec.options import Setup
from evalfleet.spec.report import Outcomes
from evalfleet.spec.samples import Columns, joined

Doubles = NDArray[np.float64]


class Recorder(ABC):
    """For one batch. `signals` names what it needs of each step, besides `episodes` and `ends`:

    - `inputs`, `controls`: the observation that was acted on, and the action, flat and in float64.
    - `states`, `actions`: the same two, in their space's own shape and type.
    - `final_inputs`, `final_states`: the last observation of each of `ends`, which lists the
      episodes that have stopped.
    - `rewards`.
    - `agent_rewards`: a column for each of a team's `agents`.
    - `info`: gives `info/NAME` for each of the job's names, NaN on a step that lacks it, and
      `info_names`, which is no row a step but some of the names that the environment gave.
    """

    signals: ClassVar[tuple[str, ...]]

    def __init__(self, setup: Setup, episodes: Episodes, agents: Sequence[str]) -> None:
        self.setup, self.episodes, self.agents = setup, episodes, agents
        self._kept: list[Columns] = []
        self.final: NDArray[Any] = np.empty(0)
        self.sums: Doubles = np.empty(0)  # (episodes, 2, n): of values, and of their squares

    @abstractmethod
    def add(self, steps: Columns) -> None:
        """Episodes' steps are mixed, but each one's come in order. The arrays are only lent."""

    @abstractmethod
    def write(self, outcomes: Outcomes) -> None:
        """Called at the end, unless every episode failed. Failed ones' rows are then blanked."""

    def accumulate(self, episodes: Indices, values: Doubles) -> None:
        """Add `(steps, n)` values to `sums`, step by step."""
        if not self.sums.size:
            # Rows that are a power of two apart would compete for the same lines of the cache.
            self._by_value = np.zeros((values.shape[1], 2, len(self.episodes) + 8))
            self.sums = self._by_value.T[:-8]
        _add(self._by_value, episodes, np.ascontiguousarray(values.T))

    def keep(self, steps: Columns, names: Sequence[str]) -> None:
        # NumPy sorts short integers by radix, which is several times faster.
        numbers = steps["episodes"].astype(np.min_scalar_type(len(self.episodes)))
        self._kept.append({"episodes": numbers} | {name: steps[name].copy() for name in names})

    def keep_final(self, ends: Indices, values: NDArray[Any]) -> None:
        """Put them in `final`, which has a row an episode. Of a stint's several, the last stays."""
        if not self.final.size:
            self.final = np.zeros((len(self.episodes), *values.shape[1:]), values.dtype)
        self.final[ends] = values

    def kept(self) -> Columns:
        """Episode by episode, without those that failed."""
        steps = joined(self._kept)
        self._kept.clear()
        order = np.argsort(steps["episodes"], kind="stable")
        if not (ok := self.episodes.ok).all():
            order = order[ok[steps["episodes"][order]]]
        return {name: values.take(order, axis=0) for name, values in steps.items()}


def by_episode(episodes: Indices, values: Doubles) -> dict[int, Doubles]:
    """Cuts what `Recorder.kept` gave into each episode's rows."""
    numbers, firsts = np.unique(episodes, return_index=True)
    return dict(zip(numbers.tolist(), np.split(values, firsts)[1:], strict=True))


@inline
def _add_value(arrays: tuple[Doubles, Doubles, Doubles], at: int) -> None:
    values, totals, squares = arrays
    totals[at] += values[at]
    squares[at] += values[at] * values[at]


def _add_each_step(sums: Doubles, episodes: Indices, values: Doubles) -> None:
    """Neighbouring lanes often play consecutive episodes, and such a run is added in vectors."""
    start = 0
    while start < len(episodes):
        first, count = episodes[start], 1
        while start + count < len(episodes) and episodes[np.uint64(start + count)] == first + count:
            count += 1
        if count < WIDTH:
            for j in range(count):
                episode, step = np.uint64(first + j), np.uint64(start + j)
                for k in range(len(values)):
                    sums[k, 0, episode] += values[k, step]
                    sums[k, 1, episode] += values[k, step] * values[k, step]
        for k in range(len(values) if count >= WIDTH else 0):
            arrays = values[k][start:], sums[k, 0][first:], sums[k, 1][first:]
            side_by_side(_add_value, arrays, count)
        start += count


# `numpy.add.at` is ten times slower on rows.
_add = Routine(_add_each_step, types.float64[:, :, ::1], types.int64[::1], types.float64[:, ::1])
