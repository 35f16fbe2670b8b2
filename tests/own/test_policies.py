"""What a user's own Python policy is given, and what becomes of it."""

import asyncio
import enum
import importlib
import random
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

import evalfleet as ef
from tests.own.parts import Echo, Walk, module_of
from tests.support import plain_loop

SEEDS = [1, 2, 3]
UNPICKLABLE = (seed for seed in SEEDS)


def paying(amount):
    return lambda seen: np.float32([amount])


def test_reset_is_called_before_each_episode_on_a_fresh_copy(code_fleet):
    class Counts:
        resets = 0

        def reset(self):
            self.resets += 1

        def __call__(self, seen):
            return np.float32([self.resets])

    policy = Counts()
    assert (code_fleet.evaluate(Echo, policy, episodes=9).returns == 3).all()
    assert policy.resets == 0


def test_a_job_has_the_policy_as_it_was_when_submitted(code_fleet):
    amount = np.float32([1])
    job = code_fleet.submit(Echo, lambda seen: amount)
    amount[0] = 2
    again = code_fleet.evaluate(Echo, lambda seen: amount)
    assert (job.result().fitness[0], again.fitness[0]) == (3, 6)
    assert job.result().weights_digest != again.weights_digest


def test_a_module_that_is_edited_and_reloaded_is_scored_as_it_now_is(
    code_fleet, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for amount in (1, 2):
        source = f"AMOUNT = {amount}\nclass Policy:\n  def __call__(self, seen): return [AMOUNT]\n"
        (tmp_path / "edited_policy.py").write_text(source)
        importlib.invalidate_caches()
        module = importlib.reload(importlib.import_module("edited_policy"))
        assert code_fleet.evaluate(Echo, module.Policy()).fitness[0] == 3 * amount
    del sys.modules["edited_policy"]


def test_no_class_of_the_callers_is_changed_and_no_generator_moved(inline_fleet):
    method, before = Walk.step, random.getstate()
    inline_fleet.evaluate(Walk, lambda seen: [random.random()], episodes=2)
    inline_fleet.evaluate("Pendulum-v1", lambda seen: [random.random()], max_steps=2)
    assert Walk.step is method
    assert random.getstate() == before


def test_an_environment_and_its_policy_share_their_classes(code_fleet):
    class Move(enum.IntEnum):
        LEFT, RIGHT = 0, 1

    class Strict(Echo):
        def step(self, action):
            assert action is Move.RIGHT
            return super().step(action)

    result = code_fleet.evaluate(lambda: Strict(actions=spaces.Discrete(2)), lambda _: Move.RIGHT)
    assert result.fitness[0] == 3


def test_spaces_with_no_flat_form_suit_a_function_and_no_network(code_fleet):
    env_kwargs = {
        "observations": spaces.Dict(word=spaces.Text(4, min_length=4)),
        "actions": spaces.Text(9),
    }
    result = code_fleet.evaluate(Echo, lambda seen: 2 * seen["word"], env_kwargs=env_kwargs)
    assert result.fitness[0] == 24
    with pytest.raises(ef.InvalidJobError, match=r"space made of .* got Text.*A function of your"):
        code_fleet.num_params(Echo, ef.MLP(), env_kwargs=env_kwargs)
    with pytest.raises(ef.InvalidJobError, match="space made of"):
        code_fleet.evaluate(Echo, lambda seen: "", env_kwargs=env_kwargs, moments=True)


def sb3_loop(model, masks=None):
    def fresh():
        memory = {"state": None, "episode_start": np.array([True])}

        def act(seen):
            action, state = model.predict(seen, deterministic=True, **memory, **(masks or {}))
            memory.update(state=state, episode_start=np.array([False]))
            return action

        return act

    return fresh


@pytest.mark.parametrize(
    ("algorithm", "policy", "env"),
    [
        (PPO, "MlpPolicy", "Pendulum-v1"),
        (DQN, "MlpPolicy", "CartPole-v1"),
        (RecurrentPPO, "MlpLstmPolicy", "Pendulum-v1"),
    ],
)
def test_a_stable_baselines3_model_scores_as_in_its_own_loop(inline_fleet, algorithm, policy, env):
    model = algorithm(policy, env, seed=0)
    model.env.rest = UNPICKLABLE  # What only training needs is left behind.
    result = inline_fleet.evaluate(env, model, seeds=SEEDS, max_steps=20)
    expected = [plain_loop.play(env, sb3_loop(model), seed, 20) for seed in SEEDS]
    np.testing.assert_allclose(result.returns[0], expected, rtol=1e-6)


def test_a_model_samples_from_the_episodes_seed(inline_fleet):
    model = PPO("MlpPolicy", "Pendulum-v1", seed=0)
    result = inline_fleet.evaluate(
        "Pendulum-v1", model, seeds=SEEDS, max_steps=9, actions="sampled"
    )
    fresh = lambda: lambda seen: model.predict(seen)[0]  # noqa: E731
    expected = [plain_loop.play("Pendulum-v1", fresh, seed, 9) for seed in SEEDS]
    np.testing.assert_allclose(result.returns[0], expected, rtol=1e-6)


def test_a_model_that_takes_masks_is_given_the_environments(inline_fleet):
    class Masked(Echo):
        def __init__(self):
            super().__init__(actions=spaces.Discrete(9))

        def action_masks(self):
            return np.arange(9) == 5 + self.t

    assert inline_fleet.evaluate(Masked, MaskablePPO("MlpPolicy", Masked())).fitness[0] == 18


def test_statistics_that_are_left_out_are_warned_of(inline_fleet, recwarn):
    vector = VecNormalize(DummyVecEnv([lambda: gymnasium.make("Pendulum-v1")]))
    model, statistics = PPO("MlpPolicy", vector), vector.obs_rms
    recwarn.clear()
    inline_fleet.evaluate(
        "Pendulum-v1", ef.Normalized(model, statistics.mean, statistics.var), max_steps=1
    )
    assert not recwarn
    with pytest.warns(RuntimeWarning, match="trained with VecNormalize"):
        inline_fleet.evaluate("Pendulum-v1", model, max_steps=1)


def test_a_module_is_in_eval_mode_and_may_give_the_action_itself(inline_fleet):
    class Chooses(nn.Module):
        def __init__(self, finish):
            super().__init__()
            self.layers = nn.Sequential(nn.Linear(4, 2), nn.Dropout(0.9), nn.BatchNorm1d(2))
            self.finish = finish

        def forward(self, seen):
            return self.finish(self.layers(seen))

    modules = []
    for finish in (lambda x: x, lambda x: x.argmax(1), lambda x: int(x.argmax())):
        torch.manual_seed(0)
        modules.append(Chooses(finish))
    modules += [torch.jit.script(modules[0].layers), Chooses(lambda x: x).double()]
    modules[-1].load_state_dict(modules[0].state_dict())
    returns = inline_fleet.evaluate("CartPole-v1", modules, episodes=6).returns
    assert len({*returns[0]}) > 1
    assert (returns == returns[0]).all()
    assert modules[0].training


def test_a_module_that_may_remember_is_copied_for_each_episode(inline_fleet):
    class Counts(nn.Module):
        calls = 0

        def forward(self, seen):
            self.calls += 1
            return seen * 0 + self.calls

    def count(layer, inputs, outputs):
        layer.calls += 1
        return outputs * 0 + layer.calls

    (hooked := nn.Identity()).register_forward_hook(count)
    hooked.calls = 0
    modules = [nn.Sequential(nn.Identity(), layer) for layer in (Counts(), hooked)]
    assert (inline_fleet.evaluate(Echo, modules, episodes=9).returns == 1 + 2 + 3).all()


@pytest.mark.parametrize("kwargs", [{}, {"enable_wind": True}])
def test_a_reused_lander_is_as_a_new_one(inline_fleet, kwargs):
    def policy(seen):
        return 2 if seen[3] < -0.3 else random.randrange(4)

    result = inline_fleet.evaluate("LunarLander-v3", policy, seeds=range(30), env_kwargs=kwargs)
    build = lambda: gymnasium.make("LunarLander-v3", **kwargs)  # noqa: E731
    assert result.returns[0].tolist() == [
        plain_loop.play(build, lambda: policy, s) for s in range(30)
    ]


def test_equal_modules_have_one_digest(inline_fleet):
    first, same, other = (
        inline_fleet.evaluate("CartPole-v1", module_of(4, 2, seed=seed)).weights_digest
        for seed in (0, 0, 1)
    )
    assert first == same != other


def test_a_list_can_be_raced_and_awaited(code_fleet):
    policies = [paying(amount) for amount in (1, 5, 2, 4)]
    race = code_fleet.race(Echo, policies, best=2, episodes=20)
    assert race.fitness.tolist() == [3, 15, 6, 12]
    result = asyncio.run(ef.AsyncFleet(code_fleet).evaluate(Echo, policies))
    assert result.fitness.tolist() == [3, 15, 6, 12]


def test_a_custom_network_takes_a_population_of_seeds(code_fleet):
    policy = ef.Custom(lambda row: paying(row.sum()), num_params=3)
    population = ef.Population.of_chains([[1], [2]], 0.1, code_fleet.num_params(Echo, policy))
    expected = [3 * 0.1 * ef.noise(seed, 3).sum() for seed in (1, 2)]
    np.testing.assert_allclose(
        code_fleet.evaluate(Echo, policy, population).fitness, expected, 1e-5
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ef.MLP,), "policy: expected a policy such as .* got <class"),
        (([],), r"policy \(its length\): expected an integer from 1"),
        (([paying(1), 7],), r"policy\[1\]: expected a function.* got 7"),
        ((paying(1), [1.0]), "weights: expected none, since the policy acts as it is"),
        ((ef.Custom(paying, 2), [1.0]), r"weights: expected shape \(1, 2\)"),
        ((lambda seen, rest=UNPICKLABLE: 0,), "policy: expected .* pickled.*generator"),
    ],
)
def test_what_is_no_policy_is_refused(inline_fleet, arguments, message):
    with pytest.raises(ef.InvalidJobError, match=message):
        inline_fleet.evaluate(Echo, *arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "compiled"}, "cannot run CartPole-v1: the policy is Python code"),
        ({"engine": "torch"}, "cannot run CartPole-v1: the policy is Python code"),
        ({"stint": 3, "resume": [ef.Bookmark()]}, "the job has resume, which needs"),
    ],
)
def test_an_option_that_a_function_cannot_honour_is_refused(inline_fleet, options, message):
    with pytest.raises(ef.InvalidJobError, match=message):
        inline_fleet.evaluate("CartPole-v1", lambda seen: 0, **options)


@pytest.mark.parametrize(
    "policy", [paying(1), ef.Custom(paying, 1), ef.Normalized(ef.Custom(paying, 1), [0], [1])]
)
def test_nothing_keeps_code(code_fleet, tmp_path, policy):
    with pytest.raises(ef.InvalidJobError, match="a published version holds no code"):
        code_fleet.publish("own", policy, [0])
    with pytest.raises(ef.InvalidJobError, match="a model file holds no code"):
        ef.save_model(tmp_path / "own.safetensors", policy, [0])
