"""The MuJoCo tasks call Gymnasium's own simulator, so even long, chaotic episodes are its own.

`test_compiled.py` takes Hopper and HalfCheetah, and so the code that all tasks share, further.
"""

import ctypes
import re

import gymnasium
import numpy as np
import pytest

import evalfleet as ef
from evalfleet.envs.compiled import catalogue
from tests.support.populations import population

pytest.importorskip("mujoco", reason="needs the mujoco extra")

pytestmark = pytest.mark.filterwarnings("ignore:.*is out of date")

POLICY = ef.MLP((8,))
TASKS = [env for env, module in catalogue.BUILT_IN.items() if module.startswith("mujoco.")]
NEVER_END = {
    env for env in TASKS if re.match("HalfCheetah|HumanoidStandup|Pusher|Reacher|Swimmer", env)
}

# No two are alike, so that a mix-up shows.
NUMBERS = {
    "frame_skip": 3,
    "reset_noise_scale": 0.05,
    "forward_reward_weight": 2.5,
    "ctrl_cost_weight": 0.3,
    "contact_cost_weight": 2e-4,
    "impact_cost_weight": 3e-6,
    "uph_cost_weight": 1.75,
    "healthy_reward": 0.25,
    "reward_near_weight": 0.4,
    "reward_dist_weight": 1.5,
    "reward_control_weight": 0.7,
    "healthy_state_range": (-9.0, 8.0),
    "healthy_z_range": (0.6, 1.45),
    "healthy_angle_range": (-0.1, 0.15),
    "contact_force_range": (-0.5, 2.0),
    "contact_cost_range": (0.01, 3.0),
    "impact_cost_range": (0.02, 0.8),
}


def in_step(fleet, env, policy, weights, **options):
    ours, truth = (
        fleet.evaluate(env, policy, weights, engine=engine, **options)
        for engine in ("compiled", "gymnasium")
    )
    assert ours.lengths.tolist() == truth.lengths.tolist()
    np.testing.assert_allclose(ours.returns, truth.returns, rtol=1e-9, atol=1e-9)
    return ours


def test_every_task_of_gymnasiums_is_compiled():
    """The v2 and v3 tasks need mujoco-py, and Pusher-v4 needs MuJoCo 2."""
    registered = {
        env
        for env, spec in gymnasium.registry.items()
        if str(spec.entry_point).startswith("gymnasium.envs.mujoco.") and spec.version >= 4
    }
    assert registered - {"Pusher-v4"} == {*TASKS}


def test_a_task_that_gymnasium_refuses_gives_its_reason_and_asks_for_no_extra(inline_fleet):
    with pytest.raises(ef.InvalidJobError, match=r"Pusher-v4 could not be built: .*mujoco<3"):
        inline_fleet.num_params("Pusher-v4", POLICY)


@pytest.mark.parametrize("env", TASKS)
def test_episodes_are_gymnasiums_whatever_the_simulator_ran_before(inline_fleet, env):
    weights = 0.5 * population(inline_fleet, env, POLICY, 4)
    options = {"seeds": [3, 2**63 - 1], "max_steps": 150}
    forward = in_step(inline_fleet, env, POLICY, weights, **options)
    backward = inline_fleet.evaluate(env, POLICY, weights[::-1], **options)
    assert backward.returns[::-1].tolist() == forward.returns.tolist()
    assert forward.truncated.all() == (env in NEVER_END)


@pytest.mark.parametrize("env", TASKS)
def test_modelled_options_have_gymnasiums_effect(inline_fleet, env):
    from evalfleet.envs.compiled.mujoco.task import COMMON_OPTIONS

    options = catalogue.dynamics_of(env).options - COMMON_OPTIONS - {"main_body"}
    options -= {"frame_skip"} if env.endswith("-v4") else set()  # It is fixed there.
    numbers = {name: NUMBERS[name] for name in options & NUMBERS.keys()}
    changes = [(flag, flag == "use_contact_forces") for flag in sorted(options - numbers.keys())]
    # By the bits of its number, each flag is changed in another set of jobs, so a mix-up shows.
    flags = [
        dict(change for number, change in enumerate(changes, 1) if number >> bit & 1)
        for bit in range(len(changes).bit_length())
    ]
    for env_kwargs in [numbers, *flags]:
        weights = population(inline_fleet, env, POLICY, 1, env_kwargs=env_kwargs)
        in_step(inline_fleet, env, POLICY, weights, env_kwargs=env_kwargs, max_steps=25)


@pytest.mark.parametrize("env", TASKS)
def test_the_check_meets_both_ends_of_a_step_and_no_unstable_state(env):
    truth, random, ends = gymnasium.make(env).unwrapped, np.random.default_rng(0), set()
    truth.action_space.seed(0)
    for _ in range(100):
        truth.reset()
        catalogue.dynamics_of(env).scatter(truth, random)
        ends.add(bool(truth.step(truth.action_space.sample())[2]))
        assert not truth.data.warning.number.any()
    assert ends == {False, env not in NEVER_END}


@pytest.mark.parametrize(
    ("env", "gains"),
    [
        ("InvertedPendulum-v5", [0.3, 6, 0.5, 1]),
        ("InvertedDoublePendulum-v5", [-0.05, -0.5, -4.5, 0, 0, -0.1, -0.5, -0.6, 0]),
        ("Ant-v5", np.zeros(8 * 105)),
    ],
)
def test_a_policy_that_never_falls_stays_in_step_to_the_time_limit(inline_fleet, env, gains):
    assert in_step(inline_fleet, env, ef.MLP(bias=False), gains, seeds=[1]).lengths[0, 0] == 1000


def test_a_flag_that_makes_the_space_shorter_than_the_observation_is_refused(inline_fleet):
    options = {"env_kwargs": {"exclude_current_positions_from_observation": 3}}
    weights = population(inline_fleet, "Walker2d-v5", POLICY, 1, **options)
    with pytest.raises(ef.InvalidJobError, match="its first observation"):
        inline_fleet.evaluate("Walker2d-v5", POLICY, weights, engine="compiled", **options)


def test_mujocos_own_timers_are_left_running(inline_fleet):
    from evalfleet.envs.compiled.mujoco.physics import _library

    job = "InvertedPendulum-v5", ef.MLP(), np.zeros(5)
    assert inline_fleet.evaluate(*job).engine == "compiled"
    assert ctypes.c_void_p.in_dll(_library(), "mjcb_time").value
