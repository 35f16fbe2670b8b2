"""The stratified bootstrap, and the statistics across training runs that it gives intervals for.

Scores are a list with an array for each environment, since one may have more runs than another.
The last axis of each is its runs. A statistic keeps the axis before it, which is the resamples.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Scores = Sequence[Array]

_NUMBERS_AT_ONCE = 2**20


class Stratum(NamedTuple):
    """One environment's scores: one for each run or, if `is_one_run`, for each of its episodes."""

    values: Array
    is_one_run: bool = False

    def observed(self) -> Array:
        return self._as_runs(self.values[None])

    def redrawn(self, rng: np.random.Generator, count: int) -> Array:
        return self._as_runs(rng.choice(self.values, (count, len(self.values))))

    def _as_runs(self, values: Array) -> Array:
        return values.mean(-1, keepdims=True) if self.is_one_run else values


def estimate(
    statistic: Callable[[Scores], Array],
    strata: Sequence[Stratum],
    confidence: float,
    resamples: int,
    seed: int = 0,
) -> Array:
    """The statistic and the two ends of its percentile interval, along the first axis."""
    rng = np.random.default_rng(seed)
    most = max(_NUMBERS_AT_ONCE // sum(len(stratum.values) for stratum in strata), 1)
    drawn = [
        statistic([stratum.redrawn(rng, min(most, resamples - done)) for stratum in strata])
        for done in range(0, resamples, most)
    ]
    ends = np.quantile(np.concatenate(drawn), [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)
    return np.concatenate([statistic([stratum.observed() for stratum in strata]), ends])


def iqm(scores: Scores) -> Array:
    cells = np.sort(np.hstack(scores))
    count = cells.shape[-1]
    return np.asarray(cells[:, count // 4 : count - count // 4].mean(-1))


def median(scores: Scores) -> Array:
    return np.asarray(np.median(_means(scores), axis=-1))


def mean(scores: Scores) -> Array:
    return np.asarray(_means(scores).mean(-1))


def optimality_gap(scores: Scores) -> Array:
    return np.asarray(1 - np.minimum(np.hstack(scores), 1).mean(-1))


STATISTICS = {one.__name__: one for one in (iqm, median, mean, optimality_gap)}


def improvement(scores: Scores) -> Array:
    """Of the first half of `scores` over the second, which has the same environments."""
    half = len(scores) // 2
    chances = [
        sum((a > run).mean(-1) + (a == run).mean(-1) / 2 for run in b.T[:, :, None]) / b.shape[-1]
        for a, b in zip(scores[:half], scores[half:], strict=True)
    ]
    return np.asarray(np.mean(chances, axis=0))


def profile(thresholds: Array, scores: Scores) -> Array:
    cells = np.sort(np.hstack(scores))
    at_most = np.array([row.searchsorted(thresholds, "right") for row in cells])
    return np.asarray((cells.shape[-1] - at_most) / cells.shape[-1])


def _means(scores: Scores) -> Array:
    return np.stack([runs.mean(-1) for runs in scores], axis=-1)
