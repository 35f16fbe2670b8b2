"""What several training runs on several environments say of an algorithm (Agarwal et al. 2021)."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evalfleet.analysis import bootstrap
from evalfleet.analysis.bootstrap import Array, Stratum
from evalfleet.spec import checks, limits

_MATRIX = "numbers of shape (runs, environments)"
_ONE_RUN = (
    "{} has one training run, so there are no runs to redraw. The interval leaves out how its "
    "runs differ, and how episodes differ too. Give a row for each of several runs"
)


@dataclass(frozen=True)
class Estimate:
    """A statistic across training runs, with the ends of its confidence interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Profile:
    """`value` is the share of scores above each of `thresholds`, between `low` and `high`."""

    thresholds: NDArray[np.float64]
    value: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]


def aggregate(
    scores: ArrayLike,
    statistic: Literal["iqm", "median", "mean", "optimality_gap"] = "iqm",
    *,
    confidence: float = 0.95,
    resamples: int = 50_000,
    seed: int = 0,
) -> Estimate:
    """One number for an algorithm. Its interval redraws the runs within each environment.

    With one run the interval has no width, and a `RuntimeWarning` says so.

    Args:
        scores: `(runs, environments)`, each a training run's mean return. Normalise them first, as
            `(mean - random) / (reference - random)`.
        statistic: `"iqm"` is the mean of the middle half of all scores. `"median"` and `"mean"` are
            over environments, of each one's mean. `"optimality_gap"` is the mean shortfall below 1.
        seed: Chooses the resamples, so the same call always gives the same interval.

    Raises:
        InvalidJobError: An argument is wrong, or a score is not finite.
    """
    function = bootstrap.STATISTICS[checks.choice("statistic", statistic, bootstrap.STATISTICS)]
    return Estimate(*_estimate(function, _strata("scores", scores), confidence, resamples, seed))


def probability_of_improvement(
    scores_a: ArrayLike,
    scores_b: ArrayLike,
    *,
    confidence: float = 0.95,
    resamples: int = 2_000,
    seed: int = 0,
) -> Estimate:
    """The chance that a run of `a` beats a run of `b` on an environment picked at random.

    A tie counts as half. Both are `(runs, environments)`, with the same environments in the same
    order and any number of runs. They need no normalising. The rest is as in `aggregate`.
    """
    a, b = _strata("scores_a", scores_a), _strata("scores_b", scores_b)
    if len(a) != len(b):
        raise checks.invalid("scores_b", f"{len(a)} environments, as in scores_a", len(b))
    return Estimate(*_estimate(bootstrap.improvement, a + b, confidence, resamples, seed))


def performance_profile(
    scores: ArrayLike,
    thresholds: ArrayLike,
    *,
    confidence: float = 0.95,
    resamples: int = 2_000,
    seed: int = 0,
) -> Profile:
    """The share of all scores that lie above each threshold. The rest is as in `aggregate`."""
    levels = _numbers("thresholds", thresholds, "a list of numbers", axes=1)
    share = partial(bootstrap.profile, levels)
    found = _estimate(share, _strata("scores", scores), confidence, resamples, seed)
    return Profile(levels, *np.array(found))


def _estimate(
    statistic: Callable[[bootstrap.Scores], Array],
    strata: list[Stratum],
    confidence: float,
    resamples: int,
    seed: int,
) -> list[float]:
    confidence = checks.number("confidence", confidence, 0.5, 0.999999)
    resamples = checks.integer("resamples", resamples, 100, 10_000_000)
    seed = checks.integer("seed", seed, 0, limits.SEED)
    return list(bootstrap.estimate(statistic, strata, confidence, resamples, seed).tolist())


def _strata(field: str, scores: ArrayLike) -> list[Stratum]:
    matrix = _numbers(field, scores, _MATRIX, axes=2)
    if len(matrix) == 1:
        warnings.warn(_ONE_RUN.format(field), RuntimeWarning, stacklevel=3)
    return [Stratum(runs) for runs in matrix.T]


def _numbers(field: str, values: ArrayLike, expected: str, axes: int) -> Array:
    try:
        array = np.asarray(values)
    except ValueError:
        raise checks.invalid(field, f"{expected}, with rows of one length", values) from None
    if array.dtype.kind not in "biuf" or np.ma.is_masked(values):
        raise checks.invalid(field, expected, values)
    if array.ndim != axes or not array.size:
        raise checks.invalid(f"the shape of {field}", expected, array.shape)
    for index in np.argwhere(~np.isfinite(array)):
        raise checks.invalid(f"{field}{index.tolist()}", "a finite number", float(array[*index]))
    return array.astype(np.float64)
