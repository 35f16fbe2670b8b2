"""rliable gives the same values, and the same intervals but for the luck of the resamples."""

from unittest import mock

import numpy as np
import pytest

import evalfleet as ef

RNG = np.random.default_rng(0)
A = RNG.lognormal(-0.5, 0.6, (15, 5)) * [0.5, 1, 1, 2, 3]
B = RNG.lognormal(-0.6, 0.6, (4, 5)) * [0.5, 1, 1, 2, 3]


@pytest.fixture(scope="module")
def rliable():
    # Its dependency `arch` renames arguments with a private decorator that pandas 3 has changed.
    with mock.patch("pandas.util._decorators.deprecate_kwarg", return_value=lambda f: f):
        import rliable.library
        import rliable.metrics
    return rliable


def assert_same(ours, values, intervals, tolerance):
    np.testing.assert_allclose(ours.value, values["x"].squeeze(), rtol=1e-12)
    np.testing.assert_allclose([ours.low, ours.high], intervals["x"].squeeze(), atol=tolerance)


@pytest.mark.parametrize("confidence", [0.95, 0.8])
@pytest.mark.parametrize("statistic", ["iqm", "median", "mean", "optimality_gap"])
def test_aggregates(rliable, statistic, confidence):
    np.random.seed(0)
    theirs = rliable.library.get_interval_estimates(
        {"x": A},
        lambda scores: np.array([getattr(rliable.metrics, f"aggregate_{statistic}")(scores)]),
        reps=4000,
        confidence_interval_size=confidence,
    )
    ours = ef.aggregate(A, statistic, confidence=confidence)
    assert_same(ours, *theirs, tolerance=0.04 * (ours.high - ours.low))


def test_the_probability_of_improvement_with_ties_and_unequal_runs(rliable):
    a, b = A[:, :2].round(1), B[:, :2].round(1)
    np.random.seed(0)
    theirs = rliable.library.get_interval_estimates(
        {"x": (a, b)}, rliable.metrics.probability_of_improvement, reps=1000
    )
    assert_same(ef.probability_of_improvement(a, b), *theirs, tolerance=0.03)


def test_profiles(rliable):
    thresholds = np.append(np.linspace(0, 3, 13), A[0, 0])
    np.random.seed(0)
    theirs = rliable.library.create_performance_profile({"x": A}, thresholds)
    assert_same(ef.performance_profile(A, thresholds), *theirs, tolerance=1.01 / A.size)
