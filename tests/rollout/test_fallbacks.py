"""Where the compiled form might differ from what is installed, Gymnasium runs, with a warning."""

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv, MountainCarEnv, PendulumEnv

import evalfleet as ef
from tests.support import reference
from tests.support.populations import LINEAR, population
from tests.support.registry import temporarily_registered


def assert_falls_back(env, why, env_kwargs=None):
    with ef.local(workers=0) as fleet:
        (row,) = population(fleet, env, LINEAR, 1, env_kwargs=env_kwargs)
        options = {"seeds": [4], "max_steps": 15, "env_kwargs": env_kwargs}
        with pytest.warns(RuntimeWarning, match=f"{env} runs on the slower Gymnasium .*{why}"):
            result = fleet.evaluate(env, LINEAR, row, **options)
        with pytest.raises(ef.InvalidJobError, match=f"'compiled' cannot run {env}: .*{why}"):
            fleet.evaluate(env, LINEAR, row, engine="compiled", **options)
    truth = reference.episode(env, LINEAR, row, 4, 15, env_kwargs)[0]
    assert (result.engine, result.fitness[0]) == ("gymnasium", pytest.approx(truth, abs=1e-3))


def after_init(monkeypatch, kind, **attributes):
    original = kind.__init__

    def init(self, **arguments):
        original(self, **arguments)
        vars(self).update(attributes)

    monkeypatch.setattr(kind, "__init__", init)


@pytest.mark.parametrize(
    ("env", "kind", "attributes", "why"),
    [
        ("CartPole-v1", CartPoleEnv, {"gravity": 9.81}, "observation"),
        ("CartPole-v1", CartPoleEnv, {"kinematics_integrator": "implicit"}, "observation"),
        ("CartPole-v1", CartPoleEnv, {"x_threshold": 2.0}, "end"),
        ("Pendulum-v1", PendulumEnv, {"max_speed": 7}, "observation"),
        ("Pendulum-v1", PendulumEnv, {"max_torque": 1.5}, "observation"),
        ("MountainCar-v0", MountainCarEnv, {"goal_position": 0.4}, "end"),
    ],
)
def test_from_patched_constants(monkeypatch, env, kind, attributes, why):
    after_init(monkeypatch, kind, **attributes)
    assert_falls_back(env, f"differs .* its {why}")


def test_from_a_patched_reward(monkeypatch):
    original = PendulumEnv.step

    def step(self, action):
        observation, reward, *rest = original(self, action)
        return observation, reward + 0.01, *rest

    monkeypatch.setattr(PendulumEnv, "step", step)
    assert_falls_back("Pendulum-v1", "its reward")


def test_from_a_patched_reset(monkeypatch):
    original = CartPoleEnv.reset

    def reset(self, *, seed=None, options=None):
        return original(self, seed=seed, options={"low": -0.1, "high": 0.1})

    monkeypatch.setattr(CartPoleEnv, "reset", reset)
    assert_falls_back("CartPole-v1", "its first observation")


def test_from_a_patched_mujoco_task(monkeypatch):
    pytest.importorskip("mujoco", reason="needs the mujoco extra")
    monkeypatch.setattr("gymnasium.envs.mujoco.hopper_v5.HopperEnv.control_cost", lambda *_: 0.5)
    assert_falls_back("Hopper-v5", "its reward")


def test_from_an_id_that_is_registered_to_another_class():
    class Mine(CartPoleEnv):
        pass

    with temporarily_registered("CartPole-v1", Mine, max_episode_steps=500):
        assert_falls_back("CartPole-v1", "other than Gymnasium's own class")


def test_from_an_id_that_is_registered_with_a_wrapper():
    wrapper = gymnasium.wrappers.ClipReward.wrapper_spec(min_reward=0, max_reward=0.5)
    entry_point = gymnasium.spec("CartPole-v1").entry_point
    with temporarily_registered("CartPole-v1", entry_point, additional_wrappers=(wrapper,)):
        assert_falls_back("CartPole-v1", "other than Gymnasium's own class")


def test_a_registration_that_changes_only_what_is_modelled_is_followed():
    entry_point = gymnasium.spec("CartPole-v1").entry_point
    settings = {"max_episode_steps": 4, "kwargs": {"sutton_barto_reward": True}}
    with temporarily_registered("CartPole-v1", entry_point, **settings), ef.local(0) as fleet:
        result = fleet.evaluate("CartPole-v1", LINEAR, np.zeros(10))
    assert (result.engine, result.lengths[0, 0], result.fitness[0]) == ("compiled", 4, 0)


def test_from_an_option_that_is_not_modelled_and_the_warning_reaches_the_callers_line(fleet):
    with pytest.warns(RuntimeWarning, match="does not model .*render_mode") as caught:
        result = fleet.evaluate(
            "CartPole-v1", LINEAR, np.zeros(10), env_kwargs={"render_mode": "rgb_array"}
        )
    assert (result.engine, caught[0].filename) == ("gymnasium", __file__)
