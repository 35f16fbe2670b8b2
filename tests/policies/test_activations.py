"""Each of the MLP's activations is torch's, on every engine."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from torch import nn

import evalfleet as ef
from tests.support.plain_loop import play_module
from tests.support.populations import assert_same_bits
from tests.support.registry import recording

LAYERS = {
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "leaky_relu": nn.LeakyReLU,
    "sigmoid": nn.Sigmoid,
}
WIDTH = 100


@pytest.mark.parametrize("largest", [0.01, 8, 30, 1e30])
@pytest.mark.parametrize("name", LAYERS)
def test_an_activation_is_within_4e_6_of_torchs(inline_fleet, name, largest):
    policy, row = ef.MLP((WIDTH,), name, bias=False), np.tile(np.eye(WIDTH).ravel(), 2)
    spaces = Box(-largest, largest, (WIDTH,)), Box(-np.inf, np.inf, (WIDTH,))
    for engine in ("gymnasium", "torch"):
        with recording(*spaces, steps=50) as (env, transcript):
            inline_fleet.evaluate(env, policy, row, engine=engine)
        inputs, found = map(np.array, zip(*transcript, strict=True))
        expected = LAYERS[name]()(torch.from_numpy(inputs).double()).numpy()
        for values in (found, ef.forward(policy, row, inputs)):
            assert (np.abs(values - expected) <= 4e-6 * np.maximum(np.abs(expected), 1)).all()


@pytest.mark.parametrize("name", LAYERS)
def test_a_torch_network_scores_as_itself(fleet, name):
    torch.manual_seed(0)
    layer = LAYERS[name]
    module = nn.Sequential(nn.Linear(3, 37), layer(), nn.Linear(37, 5), layer(), nn.Linear(5, 1))
    result = fleet.evaluate(
        "Pendulum-v1", ef.MLP((37, 5), name), ef.to_row(module), episodes=40, max_steps=20
    )
    expected = [play_module(module, "Pendulum-v1", seed, 20) for seed in result.seeds[0, :3]]
    assert result.engine == "compiled"
    np.testing.assert_allclose(result.returns[0, :3], expected, rtol=1e-5)


@pytest.mark.parametrize("name", LAYERS)
def test_the_torch_engine_batches_it_with_the_same_bits(inline_fleet, name):
    policy, options = ef.MLP((37,), name), {"engine": "torch", "max_steps": 5}
    weights = np.random.default_rng(0).standard_normal((40, 186)) / 4
    together = inline_fleet.evaluate("Pendulum-v1", policy, weights, **options)
    assert not together.warnings
    alone = inline_fleet.evaluate("Pendulum-v1", policy, weights, max_batch=1, **options)
    assert_same_bits(together, alone)


@pytest.mark.parametrize("name", LAYERS)
def test_an_activation_does_not_hide_a_nan(inline_fleet, name):
    # Two units overflow, and the next layer takes one from the other.
    row = np.concatenate([[3e38, 0, 3e38, 0], [1, -1], [1]])
    seen, hidden = Box(np.float32([9, 9]), np.float32([9, 9])), (2, 1)
    with recording(seen, Box(-1, 1, (1,)), steps=1) as (env, _):
        policy = ef.MLP(hidden, name, bias=False)
        result = inline_fleet.evaluate(env, policy, row, failure_fitness=0)
    assert result.ok[0] == (name in ("tanh", "sigmoid"))


@pytest.mark.parametrize("kind", [ef.CTRNN, ef.Elman])
def test_only_an_mlp_has_the_further_ones(kind):
    with pytest.raises(ef.InvalidJobError, match=r"activation: expected one of 'tanh', 'relu',"):
        kind(3, activation="gelu")
