"""Episodes in a plain loop with torch's own modules, and the cases that are checked against it."""

import gymnasium
import numpy as np
import pytest
import torch
from torch import nn

import evalfleet as ef
from tests.support.populations import population
from tests.torch_engine.modules import FACTORIES, Sequence

DRIFT, SCREEN = "test/Drift-v0", "test/Screen-v0"
SEEDS = [3, 4, 5]

BUILT_IN = [
    ef.MLP(),
    ef.MLP((33, 5), activation="relu", output="tanh", bias=False),
    ef.CTRNN(5, delta_t=0.5, noise=0.1, normalize_to=2.0, bounds="per_neuron", initial_state=True),
    ef.CTRNN(3, activation="relu", inplace=True, bias=True, w_mask=ef.Mask("random", 0.7)),
    ef.Elman(6, layers=2, activation="relu"),
    ef.GRU(7, output="tanh"),
    ef.LSTM(5, layers=2),
]
MODULE_CASES = [
    pytest.param(name, arguments, id="-".join(map(str, [name, *arguments.values()])))
    for name, arguments in [
        ("gated", {"hidden": 9}),
        ("normed", {}),
        ("tied", {}),
        ("attention", {}),
        *[("cell", {"kind": kind}) for kind in ("RNNCell", "GRUCell", "LSTMCell")],
        ("sequence", {"kind": "RNN", "nonlinearity": "relu", "batch_first": True}),
        ("sequence", {"kind": "GRU", "num_layers": 2, "bias": False}),
        ("sequence", {"kind": "LSTM", "num_layers": 2, "bidirectional": True, "proj_size": 3}),
    ]
]
WRAPPED = [
    (ef.Normalized(ef.MLP((3,)), [0.5, -1, 0], [4, 0.25, 1], clip=1.5), {}),
    (ef.Gaussian(ef.GRU(2)), {"actions": "sampled", "epsilon": 0.2}),
    (ef.Gaussian(ef.CTRNN(2, noise=0.1), [-1]), {"actions": "sampled"}),
]
IMAGES = [([4, 20, 22], "uint8"), ([20, 22, 3], "uint8"), ([20, 22], "float32")]


def name_of(policy):
    return type(policy).__name__


@torch.no_grad()
def play(module, env_id, seed, prepare=lambda x: x, **env_kwargs):
    """The return of one episode, with Box actions clipped."""
    with gymnasium.make(env_id, **env_kwargs) as env:
        observation, total, over = env.reset(seed=seed)[0], 0.0, False
        state = module.initial_state() if hasattr(module, "initial_state") else None
        while not over:
            x = prepare(torch.tensor(observation, dtype=torch.float32)[None])
            outputs, state = (module(x), None) if state is None else module(x, state)
            action = outputs[0].numpy().clip(env.action_space.low, env.action_space.high)
            observation, reward, terminated, truncated, _ = env.step(action)
            total, over = total + reward, terminated or truncated
    return total


def assert_scores_as(result, module, weights, env_id, **options):
    expected = [
        [play(ef.load_row(module, row).eval(), env_id, seed, **options) for seed in SEEDS]
        for row in weights
    ]
    assert len({tuple(returns) for returns in expected}) == len(weights)
    np.testing.assert_allclose(result.returns, expected, rtol=2e-4, atol=2e-4)


def check_recurrent(fleet, policy, engine):
    options = {"num_layers": policy.layers, "bias": policy.bias}
    if isinstance(policy, ef.Elman):
        options["nonlinearity"] = policy.activation
    kind = {"Elman": "RNN"}.get(name_of(policy), name_of(policy))
    module = Sequence((3,), 2, kind, policy.hidden, **options)
    weights = 0.3 * population(fleet, DRIFT, policy, 3)
    # The layout is torch's own, and not merely what `load_row` makes of it.
    nn.utils.vector_to_parameters(torch.tensor(weights[0]).float(), module.parameters())
    np.testing.assert_array_equal(ef.to_row(module), weights[0].astype(np.float32))
    result = fleet.evaluate(DRIFT, policy, weights, seeds=SEEDS, engine=engine)
    assert result.engine == engine
    assert_scores_as(result, module, weights, DRIFT)


def check_module(fleet, name, arguments):
    module, policy = FACTORIES[name]((3,), 2, **arguments), ef.TorchModule(name, arguments)
    play(module.eval(), DRIFT, 0)  # Gives a lazy layer its shape.
    weights = 0.4 * population(fleet, DRIFT, policy, 3)
    if name == "normed":
        weights = np.abs(weights)  # Some of them are variances.
    result = fleet.evaluate(DRIFT, policy, weights, seeds=SEEDS)
    assert result.engine == "torch"
    assert_scores_as(result, module, weights, DRIFT)
    shared = fleet.evaluate(DRIFT, policy, weights[1], seeds=SEEDS)
    assert_scores_as(shared, module, weights[1:2], DRIFT)


def check_cnn(fleet, shape, dtype):
    policy = ef.CNN(channels=(4, 6), kernels=(4, 3), strides=(2, 2), hidden=(8,))
    depth = min(shape) if len(shape) == 3 else 1
    module = nn.Sequential(
        *(nn.Conv2d(depth, 4, 4, 2), nn.ReLU(), nn.Conv2d(4, 6, 3, 2), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(6 * 4 * 4, 8), nn.ReLU(), nn.Linear(8, 2)),
    )

    def prepare(x):
        x = x[None] if len(shape) == 2 else x.permute(0, 3, 1, 2) if shape[2] == 3 else x
        return x / 255 if dtype == "uint8" else x

    kwargs = {"shape": shape, "dtype": dtype}
    weights = 0.1 * population(fleet, SCREEN, policy, 3, env_kwargs=kwargs)
    result = fleet.evaluate(SCREEN, policy, weights, seeds=SEEDS, env_kwargs=kwargs)
    assert_scores_as(result, module, weights, SCREEN, prepare=prepare, **kwargs)


def check_against_gymnasium(fleet, env, policy, engine, candidates=4, **options):
    """Gives the result on `engine`."""
    weights = 0.5 * population(fleet, env, policy, candidates)
    options = {"seeds": SEEDS, **options}
    expected = fleet.evaluate(env, policy, weights, engine="gymnasium", **options)
    result = fleet.evaluate(env, policy, weights, engine=engine, **options)
    np.testing.assert_allclose(result.returns, expected.returns, rtol=2e-4, atol=2e-4)
    np.testing.assert_array_equal(result.lengths, expected.lengths)
    np.testing.assert_array_equal(result.truncated, expected.truncated)
    return result
