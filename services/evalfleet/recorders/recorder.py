"""What a recorder is given, and the ways that most of them keep it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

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
    """For one batch. `signals` names what it needs of each step, besides `episodes`:

    - `inputs`, `next_inputs`: the observation before and after, flat and in float64.
    - `states`, `actions`, `next_states`: in their space's own shape and type.
    - `controls`: the action, flat and in float64.
    - `rewards`, `terminated`, and `last`: whether the loop stopped there.
    - `agent_rewards`: a column for each of a team's `agents`.
    - `info`: gives `info/NAME` for each of the job's names, NaN on a step that lacks it, and
      `info_names`, which is no row a step but some of the names that the environment gave.
    """

    signals: ClassVar[tuple[str, ...]]

    def __init__(self, setup: Setup, episodes: Episodes, agents: Sequence[str]) -> None:
        self.setup, self.episodes, self.agents = setup, episodes, agents
        self._kept: list[Columns] = []
        self._sums: dict[str, Doubles] = {}

    @abstractmethod
    def add(self, steps: Columns) -> None:
        """Episodes' steps are mixed, but each one's come in order. The arrays are only lent."""

    @abstractmethod
    def write(self, outcomes: Outcomes) -> None:
        """Called at the end, unless every episode failed. Failed ones' rows are then blanked."""

    def accumulate(self, name: str, episodes: Indices, values: Doubles) -> None:
        """Add `(steps, n)` values to their episodes' sums, step by step."""
        if name not in self._sums:
            self._sums[name] = np.zeros((len(self.episodes), values.shape[1]))
        _add_rows(self._sums[name], episodes, values)

    def sums(self, name: str) -> Doubles:
        return self._sums[name]

    def keep(self, steps: Columns, names: Sequence[str]) -> None:
        self._kept.append({name: steps[name].copy() for name in ("episodes", *names)})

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


def _add_each_row(sums: Doubles, episodes: Indices, values: Doubles) -> None:
    for k in range(values.shape[1]):
        for step in range(len(episodes)):
            sums[np.uint64(episodes[step]), k] += values[step, k]


# `numpy.add.at` is ten times slower on rows.
_add_rows = Routine(_add_each_row, types.float64[:, ::1], types.int64[::1], types.float64[:, :])
