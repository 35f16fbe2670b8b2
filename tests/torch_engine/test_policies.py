from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings

import evalfleet as ef
from tests.support.populations import policies, population
from tests.torch_engine import oracle
from tests.torch_engine.oracle import BUILT_IN, DRIFT, IMAGES, SCREEN, name_of

RECURRENT = [
    ef.Elman(5),
    ef.Elman(33, layers=2, activation="relu", bias=False),
    ef.GRU(11, layers=3),
    ef.GRU(1, bias=False),
    ef.LSTM(9, layers=2),
    ef.LSTM(32, bias=False),
]


@pytest.mark.parametrize("engine", ["gymnasium", "torch"])
@pytest.mark.parametrize("policy", RECURRENT, ids=name_of)
def test_a_recurrent_policy_scores_as_torchs_own_layers(inline_fleet, policy, engine):
    oracle.check_recurrent(inline_fleet, policy, engine)


@pytest.mark.parametrize(("shape", "dtype"), IMAGES)
def test_the_cnn_scores_as_torchs_own_layers(inline_fleet, shape, dtype):
    oracle.check_cnn(inline_fleet, shape, dtype)


@pytest.mark.parametrize("engine", ["compiled", "torch"])
@pytest.mark.parametrize("env", ["Pendulum-v1", "CartPole-v1"])
@pytest.mark.parametrize("policy", BUILT_IN, ids=name_of)
def test_a_built_in_policy_agrees_across_engines(inline_fleet, policy, env, engine):
    result = oracle.check_against_gymnasium(inline_fleet, env, policy, engine, max_steps=15)
    assert (result.engine, result.device) == (engine, "cpu")


@settings(max_examples=25)
@given(policy=policies)
def test_any_mlp_or_ctrnn_agrees_with_the_kernels(inline_fleet, policy):
    oracle.check_against_gymnasium(inline_fleet, DRIFT, policy, "torch", max_steps=3)


@pytest.mark.parametrize("policy", RECURRENT[::2], ids=name_of)
def test_a_recurrent_policy_has_the_same_bits_in_wide_and_single_lanes(inline_fleet, policy):
    weights = population(inline_fleet, "Pendulum-v1", policy, 9)
    wide, single = (
        inline_fleet.evaluate("Pendulum-v1", policy, weights, episodes=5, max_batch=most)
        for most in (None, 1)
    )
    np.testing.assert_array_equal(wide.returns, single.returns)


def test_a_cnn_runs_in_torch_unless_the_job_names_its_own_kernels(inline_fleet):
    policy, options = ef.CNN((2,), (3,), (2,), ()), {"env_kwargs": {"shape": [9, 9]}}
    weights = population(inline_fleet, SCREEN, policy, 3, **options)
    ours, theirs = (
        inline_fleet.evaluate(SCREEN, policy, weights, engine=engine, **options)
        for engine in ("gymnasium", "auto")
    )
    assert (ours.engine, theirs.engine) == ("gymnasium", "torch")
    assert "set max_batch" in ours.fallback
    np.testing.assert_allclose(ours.returns, theirs.returns, rtol=1e-4, atol=1e-4)


def test_a_cnn_resumes_where_its_stint_ended(inline_fleet):
    policy, options = ef.CNN((2,), (3,), (2,), ()), {"env_kwargs": {"shape": [9, 9]}}
    weights = population(inline_fleet, SCREEN, policy, 2, **options)
    play = partial(inline_fleet.evaluate, SCREEN, policy, weights, **options)
    first = play(stint=1, resume=[ef.Bookmark()] * 2)
    rest = play(stint=2, resume=first.bookmarks)
    np.testing.assert_allclose(first.returns + rest.returns, play().returns)


@pytest.mark.parametrize(
    ("shape", "complaint"),
    [([84], "expected images of 2 or 3 axes"), ([20, 20], r"kernels\[2\]: expected at most 1")],
)
def test_a_cnn_that_does_not_fit_the_observations_is_refused(inline_fleet, shape, complaint):
    with pytest.raises(ef.InvalidJobError, match=complaint):
        inline_fleet.num_params(SCREEN, ef.CNN(), env_kwargs={"shape": shape})


@pytest.mark.parametrize(
    ("build", "field"),
    [
        (lambda: ef.LSTM(0), "hidden"),
        (lambda: ef.GRU((8, 8)), "hidden"),
        (lambda: ef.GRU(8, layers=0), "layers"),
        (lambda: ef.Elman(8, activation="gelu"), "activation"),
        (lambda: ef.CNN(channels=(8,)), "kernels"),
        (lambda: ef.CNN((), (), ()), "channels"),
        (lambda: ef.TorchModule("os:system"), "name"),
        (lambda: ef.TorchModule("gated", {"hidden": print}), r"arguments\['hidden'\]"),
        (lambda: ef.TorchModule("gated", output="softmax"), "output"),
        (lambda: ef.Atari(frame_stack=0), "frame_stack"),
    ],
)
def test_a_senseless_setting_is_named(build, field):
    with pytest.raises(ef.InvalidJobError, match=f"^{field}: expected"):
        build()
