"""Transitions."""

import numpy as np

from evalfleet.recorders.recorder import Recorder
from evalfleet.spec.report import Outcomes
from evalfleet.spec.samples import INFO, Columns


class Transitions(Recorder):
    signals = ("states", "actions", "rewards", "final_states")

    def add(self, steps: Columns) -> None:
        self.keep(steps, [*self.signals[:3], *(name for name in steps if name.startswith(INFO))])
        if len(steps["ends"]):
            self.keep_final(steps["ends"], steps["final_states"])

    def write(self, outcomes: Outcomes) -> None:
        steps = outcomes.transitions[0] = self.kept()
        ok, count = self.episodes.ok, len(steps.pop("episodes"))
        lasts = np.cumsum(outcomes.lengths[ok]) - 1
        steps["next_states"] = np.roll(steps["states"], -1, axis=0)
        steps["terminated"], steps["truncated"] = np.zeros((2, count), np.bool_)
        steps["next_states"][lasts] = self.final[ok]
        steps["terminated"][lasts] = self.episodes.terminated[ok]
        steps["truncated"][lasts] = outcomes.truncated[ok]


RECORDER = Transitions
