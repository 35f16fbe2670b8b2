import math

import numpy as np
import pytest
from scipy import stats

import evalfleet as ef
from evalfleet.analysis.statistics import compare, summarize


def result(returns, seeds=None):
    returns = np.atleast_2d(np.asarray(returns, float))
    seeds = np.arange(returns.shape[1]) if seeds is None else seeds
    return ef.Result(
        fitness=returns.mean(axis=1),
        ok=np.ones(len(returns), bool),
        returns=returns,
        lengths=np.ones(returns.shape, int),
        truncated=np.zeros(returns.shape, bool),
        seeds=np.broadcast_to(seeds, returns.shape),
        engine="gymnasium",
        device="cpu",
        weights_digest="",
    )


@pytest.mark.parametrize("gain", [0, 0.1, 1])
@pytest.mark.parametrize("count", [2, 10, 300, 100_000])
def test_a_comparison_agrees_with_scipys_paired_test(count, gain):
    rng = np.random.default_rng(count)
    b = rng.normal(0, 100, count)
    a = b + rng.normal(gain, 1, count)
    comparison, expected = compare(result(a), result(b), 0.9), stats.ttest_rel(a, b)

    assert comparison.difference == pytest.approx((a - b).mean())
    assert (comparison.low, comparison.high) == pytest.approx(expected.confidence_interval(0.9))
    assert comparison.p_value == pytest.approx(expected.pvalue, rel=1e-6, abs=1e-300)
    assert comparison.significant == (expected.pvalue < 0.1)
    assert (comparison.a, comparison.b) == (summarize(a, 0.9), summarize(b, 0.9))


def test_equally_good_policies_are_told_apart_one_time_in_twenty():
    rng = np.random.default_rng(0)
    luck = rng.exponential(100, (2_000, 30))
    a, b = luck + rng.normal(size=(2, *luck.shape))
    alarms = [compare(result(x), result(y)).significant for x, y in zip(a, b, strict=True)]
    assert 0.035 < np.mean(alarms) < 0.065


def test_wins_ties_and_losses_are_counted_for_the_first():
    comparison = compare(result([5, 5, 5, 5, 5, 5]), result([1, 2, 3, 5, 5, 9]))
    assert (comparison.wins, comparison.ties, comparison.losses) == (3, 2, 1)


def test_a_result_does_not_differ_from_itself():
    comparison = compare(result([1, 2, 4]), result([1, 2, 4]))
    assert (comparison.difference, comparison.p_value, comparison.significant) == (0, 1, False)


def test_one_seed_proves_nothing():
    comparison = compare(result([9]), result([1]))
    assert (comparison.low, comparison.high, comparison.p_value) == (-math.inf, math.inf, 1)


@pytest.mark.parametrize(
    ("other", "complaint"),
    [
        (result([1, 2, 3], seeds=[0, 7, 2]), "1 in a and 7 in b for episode 1"),
        (result([1, 2]), "3 episodes in a and 2 in b"),
        (result([[1, 2, 3], [1, 2, 3]]), "b.returns: expected one candidate"),
        (result([1, math.nan, 3]), r"b.returns\[1\]: expected a finite number"),
        ([1, 2, 3], "b: expected a Result"),
    ],
)
def test_results_that_cannot_be_paired_are_refused(other, complaint):
    with pytest.raises(ef.InvalidJobError, match=complaint):
        compare(result([1, 2, 3]), other)
