"""A bad policy fails its own candidate, and says where."""

import ctypes
import os
import sys
import time

import numpy as np
import pytest
import torch
from gymnasium import spaces

import evalfleet as ef
from tests.own.parts import Echo, module_of


def good(seen):
    return np.float32([1])


def raises(seen):
    return deep_inside({})


def deep_inside(table):
    return table["missing"]


def hangs(seen):
    time.sleep(1000)


def crashes(seen):
    ctypes.string_at(0)


def cause_between_good_ones(fleet, policy, **options):
    with pytest.raises(ef.EvaluationError) as raised:
        fleet.evaluate(Echo, [good, policy, good], **options)
    result = raised.value.result
    np.testing.assert_array_equal(result.fitness, [3, np.nan, 3])
    assert {failure.candidate for failure in result.failures} == {1}
    assert result.failures[0].cause in str(raised.value)
    return result.failures[0].cause


def test_an_exception_comes_with_the_users_traceback(code_fleet):
    cause = cause_between_good_ones(code_fleet, raises, episodes=3)
    assert cause.startswith("the policy raised KeyError: 'missing'\nTraceback")
    assert cause.index("in raises") < cause.index("in deep_inside")
    assert 'return table["missing"]' in cause
    assert "services/evalfleet" not in cause


def test_a_long_traceback_keeps_both_ends(code_fleet):
    def recurs(seen, depth=0):
        return recurs(seen, depth + 1) if depth < 200 else deep_inside({})

    cause = cause_between_good_ones(code_fleet, recurs)
    assert "in recurs" in cause
    assert "in deep_inside" in cause


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        (
            lambda seen: np.zeros(2),
            "expected shape (1,), as in Box(-9.0, 9.0, (1,), float32), got shape (2,)",
        ),
        (lambda seen: 0.5, "got shape ()"),
        (lambda seen: None, "the policy's action: expected one of Box"),
        (lambda seen: ["1"], "got ['1']"),
        (lambda seen: np.float32([np.nan]), "the policy's output is NaN"),
        (lambda seen: [float("nan")], "the policy's output is NaN"),
        (lambda seen: torch.ones(1, requires_grad=True), "requires grad"),
        (lambda: 0, "takes 0 positional arguments"),
        (lambda seen: sys.exit(3), "the policy raised SystemExit: 3"),
        (lambda seen: (_ for _ in ()).throw(KeyboardInterrupt), "raised KeyboardInterrupt"),
        (torch.nn.RNN(1, 1), "the module's outputs: expected one tensor, got 2"),
        (module_of(1, 2), "outputs: expected 1 floats or 1 integers for Box"),
        (module_of(2, 1), "shapes cannot be multiplied"),
    ],
)
def test_a_wrong_answer_is_named(inline_fleet, policy, expected):
    assert expected in cause_between_good_ones(inline_fleet, policy)


@pytest.mark.parametrize(
    ("space", "fits", "misfits"),
    [
        (spaces.Discrete(3, start=1), [1, True, 3.0, np.uint8(2), np.array(2)], [0, 4, 1.5, [1]]),
        (spaces.MultiBinary(2), [[0, 1]], [[1], 1]),
        (spaces.Box(-1, 1, (2, 40)), [np.full((2, 40), 5)], [np.full((2, 40), np.nan)]),
        (spaces.Tuple([spaces.Discrete(2)] * 2), [(0, 1), [1, 1]], [(0,), (0, 2), 0]),
        (spaces.Dict(a=spaces.Discrete(2)), [{"a": 1}], [{"b": 1}, {"a": np.nan}, [1]]),
    ],
)
def test_an_action_is_checked_against_its_space(inline_fleet, space, fits, misfits):
    policies = [lambda seen, action=action: action for action in (*fits, *misfits)]
    result = inline_fleet.evaluate(Echo, policies, env_kwargs={"actions": space}, failure_fitness=0)
    assert result.ok.tolist() == [True] * len(fits) + [False] * len(misfits)
    assert all(failure.cause.startswith("the policy's ") for failure in result.failures)


def test_a_build_that_fails_for_one_row_fails_that_candidate(inline_fleet):
    policy = ef.Custom(lambda row: [good, None][int(row[0])], num_params=1)
    result = inline_fleet.evaluate(Echo, policy, [[0], [1], [2]], failure_fitness=-1)
    assert result.fitness.tolist() == [3, -1, -1]
    assert result.failures[0].cause.startswith("build: expected it to return a function")
    assert "IndexError" in result.failures[1].cause


def test_a_function_cannot_be_sampled_from(inline_fleet):
    with pytest.raises(ef.EvaluationError, match=r"'sampled' expected a network.* got a function"):
        inline_fleet.evaluate(Echo, good, actions="sampled")


@pytest.mark.parametrize(
    ("policy", "expected", "frame"),
    [
        (hangs, "timed out", "in hangs"),
        (crashes, "the worker was killed by signal SIGSEGV", "in crashes"),
        (lambda seen: os._exit(7), "the worker exited with status 7", ""),
    ],
)
def test_a_policy_that_takes_its_worker_down_fails_alone(code_fleet, policy, expected, frame):
    cause = cause_between_good_ones(code_fleet, policy, episode_timeout=1)
    assert cause.startswith(expected)
    assert frame in cause
    assert code_fleet.evaluate(Echo, good, episodes=20).fitness[0] == 3
