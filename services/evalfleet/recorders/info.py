"""Values of the environment's `info`, each reduced over an episode's steps."""

import math
from collections.abc import Callable
from operator import itemgetter

import numpy as np

from evalfleet.recorders.recorder import Recorder, by_episode
from evalfleet.spec.report import Outcomes, shortened
from evalfleet.spec.samples import INFO, Columns

_REDUCTIONS: dict[str, Callable[[list[float]], float]] = {
    "last": itemgetter(-1),
    "sum": math.fsum,
    "mean": lambda values: math.fsum(values) / len(values),
    "max": max,
    "min": min,
}


class Info(Recorder):
    signals = ("info",)
    _names: frozenset[str] = frozenset()

    def add(self, steps: Columns) -> None:
        self._names |= {*steps["info_names"]}
        names = [INFO + wanted.name for wanted in self.setup.info]
        if not self._kept or not all(np.isnan(steps[name]).all() for name in names):
            self.keep(steps, names)

    def write(self, outcomes: Outcomes) -> None:
        steps = self.kept()
        for wanted in self.setup.info:
            values, reduce = steps[INFO + wanted.name], _REDUCTIONS[wanted.reduction]
            column = np.full((len(outcomes), *values.shape[1:]), np.nan)
            width = math.prod(values.shape[1:])
            for target, series in zip(
                column.reshape(-1, width).T, values.reshape(-1, width).T, strict=True
            ):
                given = ~np.isnan(series)
                for episode, own in by_episode(steps["episodes"][given], series[given]).items():
                    try:
                        target[episode] = reduce(own.tolist())
                    except OverflowError:
                        outcomes.fail(episode, f"info[{wanted.name!r}]: its sum overflows")
            outcomes.columns[INFO + wanted.key] = column
            if np.isnan(column).all():  # Perhaps it is mistyped. Only the whole job can tell.
                outcomes.notes |= {shortened(INFO + name) for name in self._names}


RECORDER = Info
