"""A series of an episode's observations, actions or `info` values."""

from collections.abc import Sequence

import numpy as np
from numba import types

from evalfleet.jit.routines import Routine
from evalfleet.recorders.recorder import Recorder
from evalfleet.recorders.sums import Doubles
from evalfleet.spec import checks
from evalfleet.spec.behaviour import MOST_VALUES, Behaviour
from evalfleet.spec.episodes import Episodes, Indices
from evalfleet.spec.options import Setup
from evalfleet.spec.report import Outcomes
from evalfleet.spec.samples import INFO, Columns

_LAST = 0  # In place of an interval.


class Behaviours(Recorder):
    @classmethod
    def signals_for(cls, setup: Setup) -> tuple[str, ...]:
        wanted = setup.behaviour
        assert wanted
        observed = "inputs" if wanted.interval else "final_inputs"
        return ({"observation": observed, "action": "controls", "info": "info"}[wanted.source],)

    def __init__(self, setup: Setup, episodes: Episodes, agents: Sequence[str]) -> None:
        super().__init__(setup, episodes, agents)
        _add.compile()  # Now, so that no episode is charged for it.
        assert setup.behaviour
        self._wanted: Behaviour = setup.behaviour
        self._names = [INFO + name for name in self._wanted.names]
        (self._signal,) = self.signals_for(setup)
        self._totals: Doubles = np.empty((0, 0, 0))
        self._steps = np.zeros(len(episodes), np.int64)

    def add(self, steps: Columns) -> None:
        if self._names:  # How long a vector is may be known only at the end.
            self.keep(steps, self._names)
        elif len(episodes := steps["ends" if self._signal == "final_inputs" else "episodes"]):
            self._add(episodes, steps[self._signal])

    def write(self, outcomes: Outcomes) -> None:
        if self._names:
            steps = self.kept()
            self._add(steps["episodes"], np.column_stack([steps[name] for name in self._names]))
        interval, totals = self._wanted.interval or 1, self._totals
        counts = (self._steps[:, None] - interval * np.arange(self._wanted.length)).clip(
            0, interval
        )
        if self._names:
            for episode in np.flatnonzero(np.isnan(totals).any(axis=(1, 2))).tolist():
                names = ", ".join(map(repr, self._wanted.names))
                outcomes.fail(episode, f"behaviour: expected {names} in the info of each step")
        outcomes.columns["behaviour"] = totals / np.where(counts, counts, np.nan)[:, :, None]

    def _add(self, episodes: Indices, values: Doubles) -> None:
        wanted = self._wanted
        if wanted.indices:
            if max(wanted.indices) >= values.shape[1]:
                expected = f"places below {values.shape[1]}, the size of the {wanted.source}"
                raise checks.invalid("behaviour.indices", expected, max(wanted.indices))
            values = values[:, wanted.indices]
        if not len(self._totals):
            if (size := wanted.length * values.shape[1]) > MOST_VALUES:
                raise checks.invalid("behaviour", f"at most {MOST_VALUES:,} numbers", size)
            self._totals = np.zeros((len(self._steps), wanted.length, values.shape[1]))
        rows = np.ascontiguousarray(episodes, np.int64), np.ascontiguousarray(values, np.float64)
        _add(self._totals, self._steps, *rows, wanted.interval or _LAST)


def _add_each_step(
    totals: Doubles, steps: Indices, episodes: Indices, values: Doubles, interval: int
) -> None:
    """Step by step, so that no batch changes the bits of a sum."""
    for row in range(len(episodes)):
        episode = episodes[row]
        if interval == _LAST:
            for k in range(values.shape[1]):
                totals[episode, 0, k] = values[row, k]
        elif steps[episode] < interval * totals.shape[1]:
            entry = steps[episode] // interval
            for k in range(values.shape[1]):
                totals[episode, entry, k] += values[row, k]
        steps[episode] += 1


_INDICES = types.int64[::1]
_add = Routine(
    _add_each_step, types.float64[:, :, ::1], _INDICES, _INDICES, types.float64[:, ::1], types.int64
)

RECORDER = Behaviours
