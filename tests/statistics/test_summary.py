import math

import numpy as np
import pytest
from scipy import stats

import evalfleet as ef
from evalfleet.analysis.statistics import summarize


@pytest.mark.parametrize("confidence", [0.5, 0.9, 0.95, 0.999])
@pytest.mark.parametrize("count", [2, 3, 4, 5, 7, 20, 101, 5_000, 1_000_000])
def test_a_summary_agrees_with_scipy(count, confidence):
    values = np.random.default_rng(count).gamma(2, 50, count) - 300
    summary = summarize(values, confidence)

    assert summary.episodes == count
    assert summary.mean == pytest.approx(values.mean(), rel=1e-12)
    assert summary.std == pytest.approx(stats.tstd(values), rel=1e-12)
    assert summary.iqm == pytest.approx(stats.trim_mean(values, 0.25), rel=1e-12)
    student = stats.ttest_1samp(values, 0).confidence_interval(confidence)
    assert summary.mean - summary.mean_low == pytest.approx(values.mean() - student.low, rel=1e-7)
    assert summary.mean_high == pytest.approx(student.high, rel=1e-7)
    # Yuen's test against a constant zero is the one-sample test.
    yuen = stats.ttest_ind(values, np.zeros(8), equal_var=False, trim=0.25)
    low, high = yuen.confidence_interval(confidence)
    assert (summary.iqm_low, summary.iqm_high) == pytest.approx((low, high), rel=1e-7)
    assert summary.iqm_high - summary.iqm_low == pytest.approx(high - low, rel=1e-7)


@pytest.mark.parametrize(("won", "count"), [(0, 10), (10, 10), (3, 10), (1, 2), (990, 1000)])
def test_a_rate_has_wilsons_interval(won, count):
    summary = summarize(np.arange(count) < won)
    expected = stats.binomtest(won, count).proportion_ci(method="wilson")
    assert summary.mean == won / count
    assert (summary.mean_low, summary.mean_high) == pytest.approx(tuple(expected))


def coverage(distribution, count, truth, statistic):
    samples = distribution.rvs((2_000, count), random_state=0)
    bounds = [
        (getattr(summary, f"{statistic}_low"), getattr(summary, f"{statistic}_high"))
        for summary in map(summarize, samples)
    ]
    return np.mean([low <= truth <= high for low, high in bounds])


@pytest.mark.parametrize(
    ("distribution", "count"),
    [
        (stats.norm(5, 2), 5),
        (stats.uniform(), 20),
        (stats.expon(), 100),
        (stats.bernoulli(0.9), 50),
    ],
    ids=["normal", "uniform", "skewed", "rate"],
)
def test_the_interval_of_the_mean_holds_the_truth_as_often_as_it_says(distribution, count):
    assert 0.925 < coverage(distribution, count, distribution.mean(), "mean") < 0.98


@pytest.mark.parametrize(
    ("distribution", "count"),
    [(stats.norm(5, 2), 20), (stats.expon(), 40), (stats.cauchy(), 100)],
    ids=["normal", "skewed", "heavy tails"],
)
def test_the_interval_of_the_iqm_holds_the_truth_as_often_as_it_says(distribution, count):
    low, high = distribution.ppf([0.25, 0.75])
    truth = distribution.expect(lb=low, ub=high, conditional=True)
    assert 0.925 < coverage(distribution, count, truth, "iqm") < 0.975


def test_one_episode_has_infinite_intervals():
    summary = summarize([1.0])
    assert (summary.mean, summary.iqm, summary.std) == (1, 1, 0)
    assert summary.mean_low == summary.iqm_low == -math.inf
    assert summary.mean_high == summary.iqm_high == math.inf


def test_equal_returns_have_no_spread():
    summary = summarize([0.1] * 30)
    assert summary.std == 0
    assert summary.mean_low == summary.mean == summary.mean_high


def test_the_returns_of_one_candidate_need_no_indexing():
    assert summarize([[1, 5, 9]]) == summarize([1, 5, 9])


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ([], r"shape \(episodes,\), got \(0,\)"),
        (3.0, r"got \(\)"),
        ([[1, 2], [3, 4]], r"one candidate's episodes.*\(2, 2\)"),
        ([[1], [2]], r"one candidate's episodes.*\(2, 1\)"),
        ([1, math.nan], r"values\[1\]: expected a finite number, got nan"),
        (["1"], "one number an episode"),
        ([1, [2]], "one number an episode"),
    ],
)
def test_what_is_no_sample_is_refused(values, complaint):
    with pytest.raises(ef.InvalidJobError, match=complaint):
        summarize(values)


@pytest.mark.parametrize("confidence", [95, 0.05, 1, math.nan])
def test_a_percentage_or_an_alpha_is_not_taken_for_a_confidence(confidence):
    with pytest.raises(ef.InvalidJobError, match="confidence: expected"):
        summarize([1, 2], confidence)
