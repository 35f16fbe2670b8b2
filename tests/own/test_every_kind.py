"""Each kind of policy on each kind of environment and back end, beside the plain loop."""

import copy
import random
from functools import partial

import gymnasium
import numpy as np
import pettingzoo
import pytest
import torch
from torch import nn

import evalfleet as ef
import tests.support.training_envs  # noqa: F401
from tests.own.parts import Walk, acting, as_action, exported, loaded, module_of
from tests.support import plain_loop
from tests.support.shift import Shift

SEEDS, MAX_STEPS = [3, 2**40, 11, 12, 13], 40


def stacked_pendulum():
    env = gymnasium.wrappers.FrameStackObservation(gymnasium.make("Pendulum-v1"), 2)
    return gymnasium.wrappers.FlattenObservation(env)


STACKED = {"wrappers": [("FrameStackObservation", {"stack_size": 2}), "FlattenObservation"]}
# What a job names, its options, what the plain loop builds, and whether it has a compiled form.
ENVS = {
    "compiled": ("CartPole-v1", {}, "CartPole-v1", True),
    "simulator": ("Hopper-v5", {}, "Hopper-v5", True),
    "wrapped": ("Pendulum-v1", STACKED, stacked_pendulum, True),
    "registered": ("LunarLander-v3", {}, "LunarLander-v3", False),
    "class": (Walk, {"env_kwargs": {"pull": 0.3}}, partial(Walk, pull=0.3), False),
    "function": (lambda: stacked_pendulum(), {}, stacked_pendulum, False),
    "team": (
        "training/Shift-v0",
        {},
        partial(pettingzoo.make, "parallel", "training/Shift-v0"),
        False,
    ),
    "team-class": (Shift, {}, Shift, False),
}


class Noisy:
    """It remembers, has no reset(), and draws from every global generator."""

    def __init__(self, matrix, space):
        self.matrix, self.space, self.memory = matrix, space, 0.0

    def __call__(self, seen):
        noise = random.random() + np.random.normal() + torch.rand(()).item()
        self.memory = 0.5 * self.memory + self.matrix @ seen + 0.1 * noise
        return as_action(self.memory, self.space)


class Predicts:
    def __init__(self, matrix, space):
        self.matrix, self.space = matrix, space

    def predict(self, observation, state=None, episode_start=None, deterministic=False):
        assert deterministic
        assert (state is None) == episode_start[0]
        state = self.matrix @ observation + (0 if state is None else 0.5 * state)
        return as_action(state, self.space), state


def forward(row, state, obs, out):
    for j in range(len(out)):
        for i in range(len(obs)):
            out[j] += row[j * len(obs) + i] * obs[i]
        out[j] += np.float32(0.5) * state[j]
        state[j] = out[j]


def leaky(matrix, space):
    state = np.zeros(len(matrix), np.float32)

    def act(seen):
        forward(matrix.ravel(), state, np.float32(seen), out := np.zeros_like(state))
        return as_action(out, space)

    return act


def candidates(kind, inputs, outputs, space, folder):
    """What the job is given, and for each candidate a function that makes a fresh policy."""
    matrices = -np.random.default_rng(1).standard_normal((2, outputs, inputs)).astype("f4") / 2
    rows, size = matrices.reshape(2, -1), inputs * outputs
    match kind:
        case "function":
            return (lambda seen: as_action(matrices[0] @ seen, space),), [
                lambda: lambda seen: as_action(matrices[0] @ seen, space)
            ]
        case "list":
            module = module_of(inputs, outputs)
            own = [Noisy(matrices[0], space), module, Predicts(matrices[1], space)]
            plain = [partial(acting, module, space), partial(leaky, matrices[1], space)]
            return (own,), [partial(copy.deepcopy, own[0]), *plain]
        case "custom":
            policy = ef.Custom(lambda row: Noisy(row.reshape(outputs, -1), space), num_params=size)
            return (policy, rows), [partial(Noisy, matrix, space) for matrix in matrices]
        case "compiled":
            policy = ef.Compiled(forward, num_params=size, state=16)
            return (policy, rows), [partial(leaky, matrix, space) for matrix in matrices]
    module = module_of(inputs, outputs, nn.Tanh if kind == "onnx-mlp" else nn.Softplus)
    agent = loaded(exported(module, torch.zeros(1, inputs)), folder)
    return (agent,), [partial(acting, module, space)]


@pytest.mark.parametrize("kind", ["function", "list", "custom", "compiled", "onnx-mlp", "onnx"])
@pytest.mark.parametrize("name", ENVS)
def test_the_returns_are_those_of_the_plain_loop(code_fleet, tmp_path, name, kind):
    env, options, plain_env, has_compiled_form = ENVS[name]
    seen, space = code_fleet.spaces(env, **options)
    if "team" in name:
        seen, space = seen["steady"], space["steady"]
    given, fresh = candidates(kind, seen.shape[0], gymnasium.spaces.flatdim(space), space, tmp_path)
    result = code_fleet.evaluate(env, *given, seeds=SEEDS, max_steps=MAX_STEPS, **options)
    expected = [
        [plain_loop.play(plain_env, one, seed, MAX_STEPS) for seed in SEEDS] for one in fresh
    ]
    assert len(np.unique(expected)) > 1
    if kind in ("function", "custom") and "team" not in name:  # Not even a rounding differs.
        assert result.returns.tolist() == expected
    np.testing.assert_allclose(result.returns, expected, rtol=1e-4, atol=1e-4)
    is_compiled = has_compiled_form and kind in ("compiled", "onnx-mlp")
    assert result.engine == ("compiled" if is_compiled else "gymnasium")
    assert (result.fallback is None) == is_compiled
    assert not result.warnings


def test_a_team_may_mix_kinds_of_policy(code_fleet):
    space, row = Shift().action_space("early"), np.float32([1, -1, 0.5, 0.2])
    team = ef.Team(
        {
            "late": ef.Custom(lambda row: Noisy(row.reshape(2, 2), space), num_params=4),
            "steady": lambda seen: np.float32([0.1, 0.2]),
            "early": ef.MLP(bias=False),
        }
    )
    result = code_fleet.evaluate(Shift, team, {"late": row, "early": -row}, seeds=SEEDS)

    def play(seed):
        fresh = iter(  # In the order of the environment's agents
            [
                lambda seen: np.float32([0.1, 0.2]),
                lambda seen: as_action(-row.reshape(2, 2) @ seen, space),
                Noisy(row.reshape(2, 2), space),
            ]
        )
        return plain_loop.play(Shift, fresh.__next__, seed)

    np.testing.assert_allclose(result.returns[0], [*map(play, SEEDS)], rtol=1e-5)
    np.testing.assert_allclose(sum(result.agent_returns.values()), result.returns)


@pytest.mark.parametrize("env", ["Pendulum-v1", Walk])
@pytest.mark.parametrize("options", [{}, {"epsilon": 0.3}, {"actions": "sampled"}, {"stint": 15}])
def test_a_module_is_normalised_sampled_and_recorded_as_an_mlp_is(inline_fleet, env, options):
    inputs = inline_fleet.spaces(env).observation.shape[0]
    module = module_of(inputs + 1, 1)
    recorded = {"moments": True, "final_observations": True, "squared_actions": True}

    def score(inner, row):
        policy = ef.Normalized(ef.Gaussian(inner, [-1]), [0.1] * inputs, [2] * inputs)
        job = {"episodes": 4, "max_steps": 9, **recorded, **options}
        return inline_fleet.evaluate(env, ef.Contextual(policy, 1), np.append(row, 0.7), **job)

    own, built_in = score(module, []), score(ef.MLP((5,)), ef.to_row(module))
    for name in ("returns", "lengths", "truncated", "final_observations", "squared_actions"):
        np.testing.assert_allclose(getattr(own, name), getattr(built_in, name), atol=1e-4)
    np.testing.assert_allclose(own.moments.mean, built_in.moments.mean, atol=1e-4)


def test_a_function_explores_and_is_collected_as_an_mlp_is(inline_fleet):
    job = {"episodes": 5, "epsilon": 0.4}
    own = inline_fleet.collect("CartPole-v1", lambda seen: int(seen[3] > 0), **job)
    row = [0, 0, 0, 0, 0, 0, 0, 1]
    built_in = inline_fleet.collect("CartPole-v1", ef.MLP(bias=False), row, **job)
    assert own.actions.tolist() == built_in.actions.tolist()
    assert (own.actions != (own.states[:, 3] > 0)).any()
    np.testing.assert_allclose(own.next_states, built_in.next_states, atol=1e-6)
