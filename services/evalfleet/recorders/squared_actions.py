"""The sum of the squared actions: how much effort an episode took."""

from evalfleet.recorders.recorder import Recorder
from evalfleet.spec.report import Outcomes
from evalfleet.spec.samples import Columns


class SquaredActions(Recorder):
    signals = ("controls",)

    def add(self, steps: Columns) -> None:
        self.sums.add(steps["episodes"], steps["controls"])

    def write(self, outcomes: Outcomes) -> None:
        # A running sum adds in one order; that of `sum` would depend on the batch.
        outcomes.columns["squared_actions"] = self.sums.table()[:, 1].cumsum(axis=1)[:, -1]


RECORDER = SquaredActions
