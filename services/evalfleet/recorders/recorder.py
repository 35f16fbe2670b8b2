"""What a recorder is given, and the ways that most of them keep it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from evalfleet.recorders.sums import Doubles, Sums
from evalfleet.spec.episodes import Episodes, Indices
from evalfleet.spec.options import Setup
from evalfleet.spec.report import Outcomes
from evalfleet.spec.samples import Columns, joined


class Recorder(ABC):
    """For one batch. `signals` names what it needs of each step, besides `episodes` and `ends`:

    - `inputs`, `controls`: the observation that was acted on, and the action, flat and in float64.
    - `states`, `actions`: the same two, in their space's own shape and type.
    - `final_inputs`, `final_states`: the last observation of each of `ends`, which lists the
      episodes that have stopped.
    - `rewards`.
    - `agent_rewards`: a column for each of a team's `agents`.
    - `info`: gives `info/NAME` for each of the job's names, NaN on a step that lacks it, and
      `info_names`, which lists some of the names that the environment gave.
    """

    signals: ClassVar[tuple[str, ...]]

    def __init__(self, setup: Setup, episodes: Episodes, agents: Sequence[str]) -> None:
        self.setup, self.episodes, self.agents = setup, episodes, agents
        self._kept: list[Columns] = []
        self.final: NDArray[Any] = np.empty(0)
        self.sums = Sums(len(episodes))

    @classmethod
    def signals_for(cls, setup: Setup) -> tuple[str, ...]:
        return cls.signals

    @abstractmethod
    def add(self, steps: Columns) -> None:
        """Episodes' steps are mixed, but each one's come in order. The arrays are only lent."""

    @abstractmethod
    def write(self, outcomes: Outcomes) -> None:
        """Called at the end, unless every episode failed. Failed ones' rows are then blanked."""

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
