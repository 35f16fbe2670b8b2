import numpy as np
import pytest

import evalfleet as ef

SCORES = np.array([[0.0, 1.0, 4.0], [0.2, 0.6, 2.0], [0.4, 0.8, 3.0], [0.2, 1.2, -1.0]])


@pytest.mark.parametrize(
    ("statistic", "value"),
    [("iqm", 4.2 / 6), ("median", 0.9), ("mean", 3.1 / 3), ("optimality_gap", 5.8 / 12)],
)
def test_each_statistic_is_as_defined(statistic, value):
    found = ef.aggregate(SCORES, statistic)
    assert found.value == pytest.approx(value)
    assert found.low < found.value < found.high


def test_a_tie_is_half_an_improvement():
    found = ef.probability_of_improvement([[1, 5], [2, 5]], [[1, 0], [1, 0], [3, 0]])
    assert found.value == pytest.approx((3 / 6 + 1) / 2)
    assert ef.probability_of_improvement(SCORES, SCORES).value == 0.5


def test_a_profile_counts_the_scores_strictly_above():
    found = ef.performance_profile(SCORES, [1, -2, 4])
    assert found.value.tolist() == [4 / 12, 1, 0]
    assert found.low[0] < 4 / 12 < found.high[0]


def test_an_interval_depends_on_its_seed_alone():
    scores = np.random.default_rng(0).random((5, 4))
    np.random.seed(1)
    state = np.random.get_state()[1].copy()
    assert ef.aggregate(scores) == ef.aggregate(scores) != ef.aggregate(scores, seed=1)
    assert (np.random.get_state()[1] == state).all()


def test_runs_are_redrawn_within_their_environment():
    assert ef.aggregate([[0, 10]] * 3, "mean") == ef.Estimate(5, 5, 5)


def test_one_run_comes_with_a_warning_at_the_callers_line():
    with pytest.warns(RuntimeWarning, match="scores has one training run") as caught:
        assert ef.aggregate([[0, 1]]) == ef.Estimate(0.5, 0.5, 0.5)
    assert caught[0].filename == __file__
    with pytest.warns(RuntimeWarning, match="scores_b has one training run"):
        ef.probability_of_improvement(SCORES, SCORES[:1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ef.aggregate([1, 2, 3]), r"\(runs, environments\), got \(3,\)"),
        (lambda: ef.aggregate(np.empty((0, 2))), r"got \(0, 2\)"),
        (lambda: ef.aggregate([[1, 2], [3]]), "rows of one length"),
        (lambda: ef.aggregate({"ppo": SCORES}), "scores: expected numbers"),
        (lambda: ef.aggregate(np.ma.masked_less(SCORES, 0)), "scores: expected numbers"),
        (lambda: ef.aggregate([[1, 2], [np.nan, 4]]), r"scores\[1, 0\]: expected a finite"),
        (lambda: ef.aggregate(SCORES, "IQM"), "statistic: expected one of 'iqm'"),
        (lambda: ef.aggregate(SCORES, confidence=95), "confidence"),
        (lambda: ef.aggregate(SCORES, resamples=0), "resamples"),
        (lambda: ef.aggregate(SCORES, seed=None), "seed"),
        (lambda: ef.probability_of_improvement(SCORES, SCORES.T), "3 environments.*got 4"),
        (lambda: ef.performance_profile(SCORES, 1), "thresholds"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ef.InvalidJobError, match=message):
        call()
