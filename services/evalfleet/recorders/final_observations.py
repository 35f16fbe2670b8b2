"""Each episode's last observation."""

import numpy as np

from evalfleet.recorders.recorder import Recorder
from evalfleet.spec.report import Outcomes
from evalfleet.spec.samples import FINAL, Columns


class FinalObservations(Recorder):
    signals = ("next_inputs", "last")
    _latest = None

    def add(self, steps: Columns) -> None:
        last, inputs = np.flatnonzero(steps["last"]), steps["next_inputs"]
        if self._latest is None:
            self._latest = np.zeros((len(self.episodes), inputs.shape[1]))
        self._latest[steps["episodes"][last]] = inputs[
            last
        ]  # Of a stint's several, the last stays.

    def write(self, outcomes: Outcomes) -> None:
        assert self._latest is not None
        outcomes.columns[FINAL] = self._latest


RECORDER = FinalObservations
