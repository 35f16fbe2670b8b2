"""Each episode's last observation."""

from evalfleet.recorders.recorder import Recorder
from evalfleet.spec.report import Outcomes
from evalfleet.spec.samples import FINAL, Columns


class FinalObservations(Recorder):
    signals = ("final_inputs",)

    def add(self, steps: Columns) -> None:
        if len(steps["ends"]):
            self.keep_final(steps["ends"], steps["final_inputs"])

    def write(self, outcomes: Outcomes) -> None:
        outcomes.columns[FINAL] = self.final


RECORDER = FinalObservations
