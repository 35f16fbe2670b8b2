"""The sums of the observations that the policy acted on, and of their squares."""

from evalfleet.recorders.recorder import Recorder
from evalfleet.spec.report import Outcomes
from evalfleet.spec.samples import SUMS, Columns


class Moments(Recorder):
    signals = ("inputs",)

    def add(self, steps: Columns) -> None:
        self.sums.add(steps["episodes"], steps["inputs"])

    def write(self, outcomes: Outcomes) -> None:
        outcomes.columns[SUMS] = self.sums.table()


RECORDER = Moments
