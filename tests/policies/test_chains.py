"""Chains against torch's own layers, which are filled in the order of NeuroEvolution-CTRNN."""

import re
from itertools import pairwise

import gymnasium
import numpy as np
import pytest
import torch
from torch.nn import functional

import evalfleet as ef
from tests.support.populations import assert_same_bits

STEPS = 6
EVERY_STEP = ef.Behaviour("action", interval=1, length=STEPS)


class Pictures(gymnasium.Env):
    """Its observations depend on nothing but the seed."""

    action_space = gymnasium.spaces.Box(-50, 50, (3,))

    def __init__(self, shape=(15, 12, 3), dtype="float32"):
        self.observation_space = gymnasium.spaces.Box(
            0, 255 if dtype == "uint8" else 1, shape, dtype
        )

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(action[0]), False, False, {}


class Genes:
    def __init__(self, row):
        self.rest = torch.tensor(row)

    def take(self, *shape):
        size = int(np.prod(shape))
        head, self.rest = self.rest[:size], self.rest[size:]
        return head.view(shape)

    def feed_forward(self, *sizes):
        matrices = [self.take(m, n) for n, m in pairwise(sizes)]
        biases = [self.take(m) for m in sizes[1:]]

        def forward(x):
            for matrix, bias in zip(matrices, biases, strict=True):
                x = torch.relu(matrix @ x + bias)
            return x

        return forward

    def recurrent(self, module):
        state = None
        for parameter in module.parameters():
            parameter.data = self.take(*parameter.shape)

        def forward(x):
            nonlocal state
            outputs, state = module(x[None], state)
            return outputs[0]

        return forward


def cnn_ctrnn(genes):
    first, second = genes.take(4, 3, 3, 3), genes.take(2, 4, 2, 2)
    v, w, t, y = genes.take(5, 2 * 3 * 2 + 1), genes.take(5, 5), genes.take(5, 3), torch.zeros(5)

    def forward(image):
        nonlocal y
        x = functional.max_pool2d(functional.conv2d(image.permute(2, 0, 1), first).relu(), 3, 2)
        x = functional.max_pool2d(functional.conv2d(x, second).sigmoid(), 2, 1)[:, :3]
        y = (y + 0.1 * (w @ y.tanh() + v @ torch.cat([x.flatten(), torch.ones(1)]))).clamp(-1, 1)
        return (t.T @ y).tanh()

    return forward


def concatenated_lstm(genes):
    front = genes.feed_forward(7, 6, 6)
    lstm = genes.recurrent(torch.nn.LSTM(6, 4, 2))
    back = genes.feed_forward(4, 4, 3)
    return lambda x: back(lstm(front(x)))


def the_other_stages(genes):
    filters, biases = genes.take(2, 1, 3, 3), genes.take(2)
    gru = genes.recurrent(torch.nn.GRU(2 * 3 * 2, 4))
    elman = genes.recurrent(torch.nn.RNN(4, 3, bias=False))

    def forward(image):
        x = functional.conv2d(image[None] / 255 * 4 - 2, filters, biases, stride=2)
        return elman(gru(functional.gelu(x).flatten()))

    return forward


CASES = {
    cnn_ctrnn: (
        {"shape": (13, 11, 3)},
        [
            ef.Conv(4, 3, bias=False),
            ef.MaxPool(3, 2),
            ef.Conv(2, 2, activation="sigmoid", bias=False),
            ef.MaxPool(2, 1),
            ef.CTRNN(5, delta_t=0.1, bias=True),
        ],
    ),
    concatenated_lstm: (
        {"shape": (7,)},
        [
            ef.Dense(6, "relu", hidden=[6]),
            ef.Recurrent("lstm", 4, layers=2),
            ef.Dense(None, "relu", hidden=[4]),
        ],
    ),
    the_other_stages: (
        {"shape": (8, 6), "dtype": "uint8"},
        [
            ef.Rescale(2),
            ef.Conv(2, 3, 2, activation="gelu"),
            ef.Recurrent("gru", 4),
            ef.Recurrent("elman", bias=False),
        ],
    ),
}
MIXED = ef.Chain(
    [
        ef.Rescale(),
        ef.Dense(5, "silu"),
        ef.CTRNN(4, bounds="per_neuron", initial_state=True, noise=0.01),
        ef.Recurrent("lstm", 3),
        ef.Dense(),
    ],
    "tanh",
)


def rows(fleet, env, policy, count, **options):
    size = fleet.num_params(env, policy, **options)
    return np.random.default_rng(1).normal(0, 0.7, (count, size)).astype(np.float32)


@pytest.mark.parametrize("reference", CASES)
def test_a_genome_means_what_it_does_in_torch(reference, inline_fleet):
    kwargs, policy = CASES[reference][0], ef.Chain(CASES[reference][1])
    (row,) = rows(inline_fleet, Pictures, policy, 1, env_kwargs=kwargs)
    job = {"env_kwargs": kwargs, "seeds": [3], "max_steps": STEPS, "behaviour": EVERY_STEP}
    actions = inline_fleet.evaluate(Pictures, policy, row, **job).behaviour[0, 0]
    env, forward = Pictures(**kwargs), reference(genes := Genes(row))
    assert not len(genes.rest)
    seen = [env.reset(seed=3)[0], *(env.step([0])[0] for _ in range(STEPS - 1))]
    expected = np.array([forward(torch.tensor(one).float()).detach().numpy() for one in seen])
    assert np.ptp(expected, axis=0).max() > 0.01
    np.testing.assert_allclose(actions, expected, atol=2e-5)


@pytest.mark.parametrize(("candidates", "episodes"), [(64, 1), (1, 64)])
def test_every_layout_of_lanes_gives_the_same_bits(inline_fleet, candidates, episodes):
    weights = rows(inline_fleet, "Pendulum-v1", MIXED, candidates)
    wide, alone = (
        inline_fleet.evaluate("Pendulum-v1", MIXED, weights, episodes=episodes, max_batch=most)
        for most in (None, 1)
    )
    assert wide.engine == "compiled"
    assert_same_bits(wide, alone)


@pytest.mark.parametrize(("candidates", "episodes"), [(64, 1), (1, 64)])
def test_convolutions_give_the_same_bits_in_lanes(inline_fleet, candidates, episodes):
    stack = {"wrappers": [("FrameStackObservation", {"stack_size": 6})]}
    policy = ef.Chain([ef.Conv(2, 2), ef.MaxPool(2, 1), ef.Conv(2, 1, 2), ef.Dense()])
    weights = rows(inline_fleet, "CartPole-v1", policy, candidates, **stack)
    job = stack | {"episodes": episodes, "engine": "compiled"}
    wide = inline_fleet.evaluate("CartPole-v1", policy, weights, **job)
    assert_same_bits(
        wide, inline_fleet.evaluate("CartPole-v1", policy, weights, max_batch=1, **job)
    )


def test_a_chain_of_one_ctrnn_is_that_ctrnn(inline_fleet):
    ctrnn = ef.CTRNN(4, bounds="global", noise=0.1, normalize_to=2)
    weights = rows(inline_fleet, "Pendulum-v1", ctrnn, 3)
    alone, chained = (
        inline_fleet.evaluate("Pendulum-v1", one, weights) for one in (ctrnn, ef.Chain([ctrnn]))
    )
    assert_same_bits(alone, chained)


def test_a_chain_travels_to_a_service_and_into_a_file(service_fleet, inline_fleet, tmp_path):
    (row,) = rows(service_fleet, "Pendulum-v1", MIXED, 1)
    there = service_fleet.evaluate("Pendulum-v1", MIXED, row)
    assert_same_bits(there, inline_fleet.evaluate("Pendulum-v1", MIXED, row))
    for policy in [MIXED, *(ef.Chain(stages) for _, stages in CASES.values())]:
        ef.save_model(tmp_path / "model.safetensors", policy, row)
        assert ef.load(tmp_path / "model.safetensors").policy == policy


@pytest.mark.parametrize(
    ("stages", "options", "complaint"),
    [
        ([], {}, "stages: expected a list of 1 to 64"),
        ([ef.MLP()], {}, "stages[0]: expected a Dense,"),
        ([ef.Dense(5)], {}, "a last stage with the 1 outputs that the action needs"),
        ([ef.Conv(1, 2), ef.Dense()], {}, "policy.stages[0].inputs: expected an image"),
        ([ef.Dense()], {"engine": "torch"}, "the policy is a Chain"),
    ],
)
def test_a_chain_that_cannot_run_says_why(inline_fleet, stages, options, complaint):
    with pytest.raises(ef.InvalidJobError, match=re.escape(complaint)):
        inline_fleet.evaluate("Pendulum-v1", ef.Chain(stages), np.zeros(4), **options)
