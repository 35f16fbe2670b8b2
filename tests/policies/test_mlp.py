import numpy as np
import pytest
from gymnasium.spaces import Box

import evalfleet as ef
from tests.support.registry import actions_for


def test_a_row_is_each_layers_matrix_row_by_row_and_then_its_bias(inline_fleet):
    seen = Box(np.float32([1, 10]), np.float32([1, 10]))
    first, first_bias = [[1, 2], [3, 4], [-5, -6]], [100, 200, 0]  # Gives 121, 243 and -65.
    second, second_bias = [[1, 0, 7], [2, 1, 7]], [0.5, 0.25]
    row = np.concatenate([np.ravel(part) for part in (first, first_bias, second, second_bias)])
    policy = ef.MLP(hidden=(3,), activation="relu")
    (action,) = actions_for(inline_fleet, policy, row, seen, Box(-np.inf, np.inf, (2,)))
    assert action.tolist() == [121.5, 485.25]


@pytest.mark.parametrize(
    ("env", "policy", "size"),
    [
        ("CartPole-v1", ef.MLP(), 10),
        ("CartPole-v1", ef.MLP(bias=False), 8),
        ("Pendulum-v1", ef.MLP((16,)), 81),
        ("Acrobot-v1", ef.MLP((64, 32)), 2627),
        ("FrozenLake-v1", ef.MLP(), 68),
        ("Blackjack-v1", ef.MLP(), 92),
    ],
)
def test_sizes_come_from_the_environment(fleet, env, policy, size):
    assert fleet.num_params(env, policy) == size
    assert fleet.evaluate(env, policy, np.zeros(size), max_steps=3).ok.all()


def test_equal_policies_are_equal_however_they_were_written():
    assert {ef.MLP([4, 2]), ef.MLP(np.array([4, 2]))} == {ef.MLP(hidden=(4, 2))}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hidden": 16}, "hidden: expected a list of integers, got 16"),
        ({"hidden": (8, 0)}, r"hidden\[1\]: .* got 0"),
        ({"hidden": (8.0,)}, r"hidden\[0\]: .* got 8\.0"),
        ({"hidden": (2,) * 65}, "hidden: expected at most 64"),
        ({"hidden": (60_000, 60_000)}, "policy: expected at most"),
        ({"activation": "mish"}, "activation: expected one of 'tanh', 'relu'.* got 'mish'"),
        ({"output": None}, "output: expected one of 'clip', 'tanh'"),
        ({"bias": 1}, "bias: expected True or False, got 1"),
    ],
)
def test_a_senseless_mlp_is_refused(arguments, message):
    with pytest.raises(ef.InvalidJobError, match=message):
        ef.MLP(**arguments)
