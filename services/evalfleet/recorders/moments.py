"""The sums of the observations that the policy acted on, and of their squares."""

import numpy as np

from evalfleet.recorders.recorder import Recorder
from evalfleet.spec.report import Outcomes
from evalfleet.spec.samples import SUMS, Columns


class Moments(Recorder):
    signals = ("inputs",)

    def add(self, steps: Columns) -> None:
        self.accumulate("values", steps["episodes"], steps["inputs"])
        self.accumulate("squares", steps["episodes"], np.square(steps["inputs"]))

    def write(self, outcomes: Outcomes) -> None:
        outcomes.columns[SUMS] = np.stack([self.sums("values"), self.sums("squares")], axis=1)


RECORDER = Moments
