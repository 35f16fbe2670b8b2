"""What a recorder is given, and the ways that most of them keep it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numba import types
from numpy.typing import NDArray

from evalfleet.jit.routines import Routine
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
            self.sums = np.zeros((values.shape[1], 2, len(self.episodes))).T
        _add(self.sums.T, episodes, np.ascontiguousarray(values.T))

    def keep(self, steps: Columns, names: Sequence[str]) -> None:
        self._kept.append({name: steps[name].copy() for name in ("episodes", *names)})

    def keep_final(self, ends: Indices, values: NDArray[Any]) -> None:
        """Put them in `final`, which has a row an episode. Of a stint's several, the last stays."""
        if not self.final.size:
            self.final = np.zeros((len(self.episodes), *values.shape[1:]), values.dtype)
        self.final[ends] = values

    def kept(self) -> Columns:
        """Episode by episode, without those that failed."""
        steps = joined(self._kept)
        # NumPy sorts short integers by radix, which is several times faster.
        numbers = steps["episodes"].astype(np.min_scalar_type(len(self.episodes)))
        order = np.argsort(numbers, kind="stable")
        if not (ok := self.episodes.ok).all():
            order = order[ok[numbers[order]]]
        return {name: values.take(order, axis=0) for name, values in steps.items()}


def by_episode(episodes: Indices, values: Doubles) -> dict[int, Doubles]:
    """Cuts what `Recorder.kept` gave into each episode's rows."""
    numbers, firsts = np.unique(episodes, return_index=True)
    return dict(zip(numbers.tolist(), np.split(values, firsts)[1:], strict=True))


def _add_each_step(sums: Doubles, episodes: Indices, values: Doubles) -> None:
    """Neighbouring lanes often play consecutive episodes, and such a run is added in vectors."""
    start = 0
    while start < len(episodes):
        first, count = episodes[start], 1
        while start + count < len(episodes) and episodes[start + count] == first + count:
            count += 1
        for k in range(len(values)):
            own, totals, squares = values[k][start:], sums[k, 0][first:], sums[k, 1][first:]
            for j in range(count):
                totals[j] += own[j]
                squares[j] += own[j] * own[j]
        start += count


# `numpy.add.at` is ten times slower on rows.
_add = Routine(_add_each_step, types.float64[:, :, ::1], types.int64[::1], types.float64[:, ::1])
