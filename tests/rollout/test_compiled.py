"""Gymnasium is the truth: each compiled environment gives the episodes that Gymnasium's does.

The Gymnasium engine, which steps the real environment, shares the compiled engine's policy
arithmetic, so whole episodes can be compared. A plain NumPy loop then checks their beginnings.
"""

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.envs.compiled import catalogue
from tests.support import reference
from tests.support.populations import population, skip_without_mujoco

POLICIES = {"mlp": ef.MLP((8,)), "ctrnn": ef.CTRNN(6, delta_t=0.5, bias=True, noise=0.01)}

# Linear controllers: each row holds an output's gains, and then its bias.
SKILLED = {
    "CartPole-v1": [[0, 0, 0, 0, 0], [0.1, 0.5, 5, 1, 0]],
    "MountainCar-v0": [[0, -1, 0], [0, 0, 0], [0, 1, 0]],
    "MountainCarContinuous-v0": [[0, 500, 0]],
    "Acrobot-v1": [[0, 0, 0, 0, 0, -1, 0], [0] * 7, [0, 0, 0, 0, 0, 1, 0]],
    "Pendulum-v1": [[0, 0, 5, 0]],  # Spins up to the top speed.
    "Hopper-v5": [  # Stands.
        [0.08, -0.16, 0.36, -0.23, -0.08, 0.22, -0.23, -0.23, -0.46, -0.29, 0.12, 0.11],
        [-0.01, 0.29, -0.14, -0.09, 0.09, 0.14, -0.41, -0.37, 0.22, -0.15, 0.05, 0.16],
        [-0.15, -0.83, -0.27, 0.08, 0.01, -0.43, 0.53, 0.26, -0.26, 0.12, -0.24, 0.18],
    ],
    "HalfCheetah-v5": np.hstack([np.zeros((6, 11)), 0.1 * np.eye(6), np.zeros((6, 1))]),
}
HAVE_A_GOAL = {"MountainCar-v0", "MountainCarContinuous-v0", "Acrobot-v1"}

_MUJOCO_OPTIONS = {
    "frame_skip": 2,
    "reset_noise_scale": 0.05,
    "forward_reward_weight": 2.5,
    "ctrl_cost_weight": 0.3,
    "exclude_current_positions_from_observation": False,
}
OPTIONS = {
    "CartPole-v1": {"sutton_barto_reward": True},
    "Pendulum-v1": {"g": 3.7},
    "MountainCar-v0": {"goal_velocity": 0.045},
    "MountainCarContinuous-v0": {"goal_velocity": 0.069},
    "Acrobot-v1": {},
    "HalfCheetah-v5": _MUJOCO_OPTIONS,
    "Hopper-v5": _MUJOCO_OPTIONS
    | {
        "healthy_reward": 0.25,
        "terminate_when_unhealthy": False,
        "healthy_state_range": (-1.0, 1.0),
        "healthy_z_range": (1.22, float("inf")),
        "healthy_angle_range": (-0.01, 0.01),
    },
}


def as_policy(kind, controller):
    """A policy and a row that compute the tanh of a linear controller."""
    controller = np.array(controller, float)
    if kind == "mlp":
        return ef.MLP(output="tanh"), np.append(controller[:, :-1], controller[:, -1])
    n = len(controller)  # In place, W = -1 cancels the old state.
    policy = ef.CTRNN(n, delta_t=1, inplace=True, bias=True, clip_min=-9, clip_max=9)
    return policy, np.concatenate([controller, -np.eye(n), np.eye(n)], axis=None)


def in_step(fleet, env, policy, weights, **options):
    skip_without_mujoco(env)
    ours, truth = (
        fleet.evaluate(env, policy, weights, engine=engine, **options)
        for engine in ("auto", "gymnasium")
    )
    assert (ours.engine, truth.engine) == ("compiled", "gymnasium")
    assert ours.lengths.tolist() == truth.lengths.tolist()
    assert ours.truncated.tolist() == truth.truncated.tolist()
    np.testing.assert_allclose(ours.returns, truth.returns, rtol=1e-6, atol=1e-6)
    return ours


def test_these_tests_cover_all_of_classic_control_and_every_option():
    pytest.importorskip("mujoco", reason="needs the mujoco extra")
    assert {env for env in catalogue.BUILT_IN if not env.endswith(("-v4", "-v5"))} <= set(SKILLED)
    from evalfleet.envs.compiled.mujoco.task import COMMON_OPTIONS

    modelled = {env: catalogue.dynamics_of(env).options - COMMON_OPTIONS for env in SKILLED}
    assert {env: set(options) for env, options in OPTIONS.items()} == modelled


@pytest.mark.parametrize("kind", POLICIES)
@pytest.mark.parametrize("env", SKILLED)
def test_random_policies_stay_in_step(inline_fleet, env, kind):
    skip_without_mujoco(env)
    weights = population(inline_fleet, env, POLICIES[kind], 3 if env == "HalfCheetah-v5" else 20)
    max_steps = 120 if env == "Acrobot-v1" else None
    in_step(inline_fleet, env, POLICIES[kind], weights, independent_seeds=True, max_steps=max_steps)


@pytest.mark.parametrize("kind", POLICIES)
def test_nearly_all_whole_acrobot_episodes_stay_in_step(inline_fleet, kind):
    """A double pendulum is chaotic: now and then a last bit grows into another episode."""
    job = "Acrobot-v1", POLICIES[kind], population(inline_fleet, "Acrobot-v1", POLICIES[kind], 30)
    ours, truth = (
        inline_fleet.evaluate(*job, engine=engine, independent_seeds=True)
        for engine in ("compiled", "gymnasium")
    )
    assert set(truth.truncated.flat) == {True, False}
    assert (ours.returns != truth.returns).sum() <= 2


@pytest.mark.parametrize("kind", POLICIES)
@pytest.mark.parametrize("env", SKILLED)
def test_skilled_policies_stay_in_step_to_the_goal_or_the_time_limit(inline_fleet, env, kind):
    episodes = 2 if env.endswith(("-v4", "-v5")) else 12
    result = in_step(inline_fleet, env, *as_policy(kind, SKILLED[env]), episodes=episodes)
    assert set(result.truncated.flat) == {env not in HAVE_A_GOAL}


@pytest.mark.parametrize("kind", POLICIES)
@pytest.mark.parametrize("env", SKILLED)
def test_episodes_begin_as_in_a_plain_loop(inline_fleet, env, kind):
    skip_without_mujoco(env)
    policy, seeds = POLICIES[kind], [0, 2**31 - 1, 2**32, 2**63 - 1]
    row = 0.3 * population(inline_fleet, env, policy, 1)[0]
    result = inline_fleet.evaluate(env, policy, row, seeds=seeds, max_steps=15, engine="compiled")
    expected = [reference.episode(env, policy, row, seed, max_steps=15) for seed in seeds]
    found = np.transpose([result.returns[0], result.lengths[0], result.truncated[0]])
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("env", "name", "value"),
    [(env, *option) for env, options in OPTIONS.items() for option in options.items()],
)
def test_each_modelled_option_has_gymnasiums_effect(inline_fleet, env, name, value):
    skip_without_mujoco(env)

    def weights(env_kwargs):
        if env in HAVE_A_GOAL:
            return as_policy("mlp", SKILLED[env])[1]
        return population(inline_fleet, env, policy, 2, env_kwargs=env_kwargs)

    policy, env_kwargs = ef.MLP(output="tanh"), {name: value}
    options = {"episodes": 3, "max_steps": 60 if env.endswith(("-v4", "-v5")) else 200}
    changed = in_step(
        inline_fleet, env, policy, weights(env_kwargs), env_kwargs=env_kwargs, **options
    )
    usual = inline_fleet.evaluate(env, policy, weights(None), **options)
    assert changed.returns.tolist() != usual.returns.tolist()


@pytest.mark.parametrize(
    ("limit", "max_steps", "length"),
    [(7, None, 7), (600, None, 600), (-1, 700, 700), (True, None, 1), (10**30, 9, 9)],
)
def test_max_episode_steps_moves_the_time_limit(inline_fleet, limit, max_steps, length):
    options = {"env_kwargs": {"max_episode_steps": limit}, "max_steps": max_steps}
    balancer = as_policy("mlp", SKILLED["CartPole-v1"])
    assert in_step(inline_fleet, "CartPole-v1", *balancer, **options).lengths[0, 0] == length


def test_a_fall_on_the_last_step_is_truncated_too_as_in_gymnasium(inline_fleet):
    job = "CartPole-v1", ef.MLP(), np.zeros(10)
    fall = in_step(inline_fleet, *job)
    last = in_step(inline_fleet, *job, env_kwargs={"max_episode_steps": fall.lengths[0, 0]})
    assert (fall.truncated[0, 0], last.truncated[0, 0]) == (False, True)


def test_an_episode_with_no_end_fails_and_says_what_to_set(inline_fleet):
    with pytest.raises(ef.EvaluationError, match="set max_steps"):
        inline_fleet.evaluate(
            "Pendulum-v1", ef.MLP(), [0] * 4, env_kwargs={"max_episode_steps": -1}
        )


def test_a_compiled_episode_can_time_out(inline_fleet):
    options = {"env_kwargs": {"max_episode_steps": 10**9}, "episode_timeout": 0.05}
    with pytest.raises(ef.EvaluationError, match="timed out") as caught:
        inline_fleet.evaluate("Pendulum-v1", ef.MLP(), [0] * 4, **options)
    assert caught.value.result.engine == "compiled"


def test_normalised_mujoco_episodes_follow_the_same_path_on_both_engines(local_fleet):
    random = np.random.default_rng(0)
    policy = ef.Normalized(ef.MLP(), random.normal(size=17), random.uniform(0.01, 2, 17))
    weights = 0.3 * random.standard_normal((2, 108))
    compiled, stepped = (
        local_fleet.evaluate("HalfCheetah-v5", policy, weights, engine=engine)
        for engine in ("compiled", "gymnasium")
    )
    np.testing.assert_allclose(compiled.returns, stepped.returns, rtol=1e-9)


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "Hopper-v5"])
def test_moments_and_final_observations_are_gymnasiums(inline_fleet, env, normalized):
    skip_without_mujoco(env)
    policy = ef.MLP((8,))
    weights = population(inline_fleet, env, policy, 15)
    if normalized:
        inputs = len(SKILLED[env][0]) - 1
        policy = ef.Normalized(policy, np.full(inputs, 0.5), np.full(inputs, 2.0), clip=1)
    job, options = (env, policy, weights), {"episodes": 3, "max_steps": 25}
    ours, truth = (
        inline_fleet.evaluate(*job, engine=engine, moments=True, final_observations=True, **options)
        for engine in ("compiled", "gymnasium")
    )
    assert ours.moments.count == truth.moments.count
    for name in ("mean", "variance"):
        assert getattr(ours.moments, name) == pytest.approx(getattr(truth.moments, name), abs=1e-9)
    assert ours.final_observations == pytest.approx(truth.final_observations, abs=1e-9)
    assert ours.returns.tolist() == inline_fleet.evaluate(*job, **options).returns.tolist()


def test_a_failed_episode_has_no_final_observation(inline_fleet):
    policy, weights = ef.MLP((2, 2), activation="relu"), np.zeros((5, 17))
    weights[1, 6:12], weights[1, 14:16] = 3e38, (1, -1)  # Infinity less infinity.
    options = {"moments": True, "final_observations": True, "failure_fitness": 0}
    result = inline_fleet.evaluate("Pendulum-v1", policy, weights, engine="compiled", **options)
    assert np.isnan(result.final_observations).all(axis=(1, 2)).tolist() == [0, 1, 0, 0, 0]
    assert result.moments.count == 4 * 200
