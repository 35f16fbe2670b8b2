"""The sum of the squared actions: how much effort an episode took."""

import numpy as np

from evalfleet.recorders.recorder import Recorder
from evalfleet.spec.report import Outcomes
from evalfleet.spec.samples import Columns


class SquaredActions(Recorder):
    signals = ("controls",)

    def add(self, steps: Columns) -> None:
        self.accumulate("squares", steps["episodes"], np.square(steps["controls"]))

    def write(self, outcomes: Outcomes) -> None:
        outcomes.columns["squared_actions"] = self.sums("squares").sum(axis=1)


RECORDER = SquaredActions
