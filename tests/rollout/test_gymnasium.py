"""How the Gymnasium engine treats environments."""

import random
import sys
import uuid

import gymnasium
import numpy as np
import pytest

import evalfleet as ef
from evalfleet.envs.pool import PROBES
from tests.support import reference
from tests.support.envs import TALLIES, Toy
from tests.support.populations import LINEAR, constant, population
from tests.support.registry import temporarily_registered


def run_census(fleet, tally, **options):
    """Gives the counts of this process."""
    weights = constant(*[0] * 7)
    fleet.evaluate("test/Census-v0", LINEAR, weights, env_kwargs={"tally": tally}, **options)
    return TALLIES[tally]


@pytest.fixture
def tally():
    return uuid.uuid4().hex


def evaluate_toy(fleet, **members):
    env_id = f"test/Toy{uuid.uuid4().hex}-v0"
    with temporarily_registered(env_id, type("Mine", (Toy,), members)):
        return fleet.evaluate(env_id, LINEAR, [0, 0], seeds=[5, 6], failure_fitness=-1)


def test_a_worker_builds_its_environments_once_and_not_for_each_episode_or_job(fleet, tally):
    options = {"max_batch": 4, "env_kwargs": {"tally": tally}}
    for _ in range(3):
        run_census(fleet, tally, episodes=60, max_batch=4)
    built, peak = (
        fleet.evaluate("test/Census-v0", LINEAR, constant(question), seeds=[0], **options)
        for question in (1, -1)
    )
    assert 1 <= built.fitness[0] <= 4 + PROBES
    assert 1 <= peak.fitness[0] <= 4


@pytest.mark.parametrize("reuse_envs", [True, False])
@pytest.mark.parametrize("max_batch", [1, 3, 8])
def test_max_batch_are_alive_at_once_and_never_more(inline_fleet, tally, max_batch, reuse_envs):
    options = {"episodes": 59, "max_batch": max_batch, "reuse_envs": reuse_envs}
    assert run_census(inline_fleet, tally, **options)["peak"] == max_batch


def test_max_batch_counts_what_earlier_jobs_left_alive(inline_fleet, tally):
    assert run_census(inline_fleet, tally, episodes=40, max_batch=8)["alive"] == 8
    assert run_census(inline_fleet, tally, episodes=40, max_batch=2)["alive"] == 2
    run_census(inline_fleet, f"another than {tally}", max_batch=2)
    assert TALLIES[tally]["alive"] == 0


def test_a_job_can_forbid_reuse(inline_fleet, tally):
    assert run_census(inline_fleet, tally, episodes=5, reuse_envs=False)["built"] == 7 * 5


def test_an_instance_that_was_not_checked_for_reuse_reaches_no_later_job(inline_fleet, tally):
    assert run_census(inline_fleet, tally, episodes=3)["alive"] == 0


def test_closing_a_fleet_closes_its_environments(tally):
    with ef.local(workers=0) as fleet:
        assert run_census(fleet, tally, episodes=9, max_batch=2)["alive"]
    assert TALLIES[tally]["alive"] == 0


@pytest.mark.parametrize("env", ["FrozenLake-v1", "Blackjack-v1", "CliffWalking-v1", "Acrobot-v1"])
@pytest.mark.parametrize("policy", [LINEAR, ef.CTRNN(4, delta_t=0.5)], ids=["mlp", "ctrnn"])
def test_gymnasiums_own_environments_score_as_in_a_plain_loop(inline_fleet, env, policy):
    weights = population(inline_fleet, env, policy, 3)
    options = {"seeds": range(6), "max_steps": 25, "engine": "gymnasium", "max_batch": 4}
    result = inline_fleet.evaluate(env, policy, weights, **options)
    expected = [[reference.episode(env, policy, row, s, 25) for s in range(6)] for row in weights]
    found = np.stack([result.returns, result.lengths, result.truncated], axis=2)
    np.testing.assert_array_equal(found, expected)


def test_a_registered_time_limit_and_wrapper_apply(inline_fleet):
    wrapper = gymnasium.wrappers.ClipReward.wrapper_spec(min_reward=0, max_reward=0.5)
    settings = {"max_episode_steps": 6, "additional_wrappers": (wrapper,)}
    with temporarily_registered("test/Wrapped-v0", "tests.support.envs:ShortOrLong", **settings):
        result = inline_fleet.evaluate("test/Wrapped-v0", LINEAR, [0, 0], seeds=range(20))
    assert result.returns.tolist() == [[2.5, 3.0] * 10]
    assert result.truncated.tolist() == [[False, True] * 10]


def test_a_wrapper_outside_the_time_limit_sees_the_truncation(inline_fleet):
    wrapper = gymnasium.envs.registration.WrapperSpec("Bonus", "tests.support.envs:Bonus", {})
    settings = {"max_episode_steps": 6, "additional_wrappers": (wrapper,)}
    with temporarily_registered("test/Bonus-v0", "tests.support.envs:ShortOrLong", **settings):
        result = inline_fleet.evaluate("test/Bonus-v0", LINEAR, [0, 0], seeds=[0, 1])
    assert result.returns.tolist() == [[5, 106]]


@pytest.mark.parametrize("reward", [2, np.float32(2), np.int8(2), np.array(2.0), np.array([2.0])])
def test_a_reward_may_be_any_kind_of_number(inline_fleet, reward):
    assert evaluate_toy(inline_fleet, reward=lambda *_: reward).fitness[0] == 2


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"reward": lambda *_: np.inf}, "the reward at step 1 is inf"),
        ({"reward": lambda *_: None}, "TypeError"),
        ({"reward": lambda *_: np.ones(2)}, "ValueError"),
        ({"reward": lambda *_: sys.exit(3)}, "SystemExit: 3"),
        ({"step": lambda *_: (np.zeros(1), 1.0, True, {})}, "not enough values"),
        ({"reset": lambda *_, **__: (np.zeros(3), {})}, "an observation of 1 values, got 3"),
        ({"reset": lambda *_, **__: (np.array([np.nan]), {})}, "an observation was not finite"),
    ],
)
def test_a_misbehaving_environment_fails_its_episodes_with_the_cause(inline_fleet, members, cause):
    result = evaluate_toy(inline_fleet, **members)
    assert result.fitness[0] == -1
    assert [failure.seed for failure in result.failures if cause in failure.cause] == [5, 6]


def test_an_environment_may_keep_the_actions_that_it_is_given(inline_fleet):
    kept = []
    env = type("Keeper", (Toy,), {"reward": lambda _, action: kept.append(action) or 0.0})
    with temporarily_registered("test/Keeper-v0", env):
        inline_fleet.evaluate("test/Keeper-v0", LINEAR, constant(0.25, 0.5, 1), reuse_envs=False)
    assert sorted(action[0] for action in kept) == [0.25, 0.5, 1]


@pytest.mark.parametrize("reuse_envs", [True, False])
@pytest.mark.parametrize("generator", [np.random, random], ids=["numpy", "random"])
def test_an_environment_that_seeds_a_global_generator_scores_as_in_a_plain_loop(
    inline_fleet, generator, reuse_envs
):
    class Global(Toy):
        def reset(self, *, seed=None, options=None):
            generator.seed(seed)
            return super().reset(seed=seed)

        def reward(self, action):
            return generator.random()

    env = f"test/Global{uuid.uuid4().hex}-v0"
    with temporarily_registered(env, Global):
        result = inline_fleet.evaluate(env, LINEAR, [0, 0], seeds=range(200), reuse_envs=reuse_envs)
        expected = [reference.episode(env, LINEAR, [0, 0], seed)[0] for seed in range(200)]
    assert result.returns[0].tolist() == expected


def test_an_id_that_is_registered_again_is_built_again(inline_fleet):
    for kind, fitness in [("SeedEcho", 5), ("ShortOrLong", 100)]:
        with temporarily_registered("test/Edited-v0", f"tests.support.envs:{kind}"):
            result = inline_fleet.evaluate("test/Edited-v0", LINEAR, [0, 0], seeds=[5])
        assert result.fitness[0] == fitness
