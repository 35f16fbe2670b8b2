"""Transitions."""

from evalfleet.recorders.recorder import Recorder
from evalfleet.spec.report import Outcomes
from evalfleet.spec.samples import INFO, Columns


class Transitions(Recorder):
    signals = ("states", "actions", "rewards", "next_states", "terminated", "last")

    def add(self, steps: Columns) -> None:
        self.keep(steps, [*self.signals, *(name for name in steps if name.startswith(INFO))])

    def write(self, outcomes: Outcomes) -> None:
        steps = outcomes.transitions[0] = self.kept()
        steps["truncated"] = steps.pop("last") & outcomes.truncated[steps.pop("episodes")]


RECORDER = Transitions
