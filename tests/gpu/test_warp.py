"""MuJoCo Warp for real: on its CPU device, unless there is a GPU.

Each model takes seconds to compile, so the tests marked `long` are left to `make test-warp`.
"""

import importlib.util
import os
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import evalfleet as ef
from tests.gpu.device import DEVICE, FROM_WHEELS, MUJOCO, REAL
from tests.gpu.recorded import check_recorders
from tests.support.populations import assert_same_bits, population
from tests.support.shared import shared_file

pytestmark = [
    pytest.mark.skipif(
        FROM_WHEELS and not importlib.util.find_spec("warp"), reason="needs `make warp-wheel`"
    ),
    pytest.mark.timeout(1200),
    pytest.mark.filterwarnings("ignore:.*is out of date"),
]
long = pytest.mark.skipif(
    not os.environ.get("EVALFLEET_TEST_WARP"), reason="`make test-warp` runs it"
)

HOPPER, POLICY = "Hopper-v5", ef.MLP((8,))
ASSETS = Path(gymnasium.__file__).parent / "envs/mujoco/assets"


@pytest.fixture(scope="module")
def fleet():
    with ef.local(0, device="cuda:0" if REAL else "cpu") as fleet:
        yield fleet


def edited(folder, name, *changes):
    """The `env_kwargs` for a copy of one of Gymnasium's models."""
    text = (ASSETS / name).read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1)
    (folder / name).write_text(text)
    return {"xml_file": str(folder / name)}


def assert_steps_are_gymnasiums(fleet, env, **env_kwargs):
    """Gymnasium replays each episode's actions, while rounding has had no time to grow."""
    truth = gymnasium.make(env, **env_kwargs)
    row = 0.3 * population(fleet, env, POLICY, 1, env_kwargs=env_kwargs)
    errors = []
    for seed in range(3):
        options = {"seeds": [seed], "max_steps": 8, "env_kwargs": env_kwargs}
        played = fleet.collect(env, POLICY, row[0], engine="warp", **options)
        np.testing.assert_allclose(played.states[0], truth.reset(seed=seed)[0], 1e-5, 1e-5)
        for k, action in enumerate(played.actions):
            seen, reward, terminated, _, _ = truth.step(action)
            assert terminated == played.terminated[k]
            got, expected = [played.rewards[k], *played.next_states[k]], np.array([reward, *seen])
            errors.append(np.max(abs(got - expected) / (1 + abs(expected))))
    assert errors[0] < 1e-4
    assert np.median(errors) < 1e-4
    assert np.quantile(errors, 0.8) < 1e-2


def tasks():
    for env in MUJOCO:
        if not env.startswith("Humanoid"):
            yield pytest.param(env, marks=() if env.startswith("Hopper") else long)


@pytest.mark.parametrize("env", list(tasks()))
def test_steps_are_gymnasiums(fleet, env):
    assert_steps_are_gymnasiums(fleet, env)


def test_a_full_wave_agrees_with_mujoco(fleet):
    """On a GPU, MuJoCo Warp solves in other ways once there are thousands of worlds."""
    env, episodes = ("Ant-v5", 8192) if REAL else (HOPPER, 16)
    job = env, POLICY, 0.3 * population(fleet, env, POLICY, 1)
    ours, truth = (
        fleet.evaluate(*job, episodes=episodes, max_steps=5, engine=engine).returns
        for engine in ("warp", "compiled")
    )
    assert np.isclose(ours, truth, 1e-3, 1e-3).mean() >= 0.75


@long
@pytest.mark.parametrize("robot", ["Humanoid", "HumanoidStandup"])
def test_a_humanoid_runs_with_another_solver(fleet, robot, tmp_path):
    env_kwargs = edited(tmp_path, f"{robot.lower()}.xml", ('solver="PGS"', 'solver="Newton"'))
    assert_steps_are_gymnasiums(fleet, f"{robot}-v5", **env_kwargs)


@long
def test_an_ant_sees_no_contact_of_the_episode_before(fleet):
    row = np.zeros(fleet.num_params("Ant-v5", POLICY))
    for _ in range(2):
        states = fleet.collect(
            "Ant-v5", POLICY, row, episodes=1, max_steps=30, engine="warp"
        ).states
        assert (states[0, 27:].any(), states[-1, 27:].any()) == (False, True)


def test_a_model_of_ones_own_is_played_with_its_options(fleet, tmp_path):
    env_kwargs = edited(tmp_path, "hopper.xml", ("<option ", '<option gravity="0 0 -3" '))
    assert_steps_are_gymnasiums(fleet, HOPPER, frame_skip=3, ctrl_cost_weight=2, **env_kwargs)


@pytest.mark.parametrize("options", [{}, {"stint": 23, "max_batch": 3}], ids=str)
def test_recorders_are_as_on_mujoco(fleet, options):
    policy = ef.Normalized(POLICY, [1.2] + [0] * 10, [0.5] * 11)
    info = {"x_velocity": "mean", "reward_ctrl": "sum"}
    result = check_recorders(
        fleet, HOPPER, policy, "warp", "compiled", info=info, max_steps=15, **options
    )
    assert (result.engine, result.fallback) == ("warp", None)


def test_whole_episodes_score_as_on_mujoco(fleet):
    weights, options = 0.1 * population(fleet, HOPPER, POLICY, 4), {"episodes": 8, "max_steps": 200}
    ours, theirs = (
        fleet.evaluate(HOPPER, POLICY, weights, engine=one, **options)
        for one in ("warp", "compiled")
    )
    assert len(np.unique(ours.lengths)) > 8
    assert np.mean(ours.lengths == theirs.lengths) > 0.8
    np.testing.assert_allclose(ours.fitness, theirs.fitness, rtol=0.02)


@pytest.mark.parametrize(
    ("name", "env", "episodes"),
    [
        ("ppo-Hopper-v3", HOPPER, 8),
        pytest.param("ppo-Hopper-v3", HOPPER, 64, marks=long),
        pytest.param("ars-Hopper-v3", HOPPER, 64, marks=long),
        pytest.param("ars-Swimmer-v3", "Swimmer-v5", 32, marks=long),
    ],
)
def test_a_trained_agents_return_is_within_its_interval(fleet, name, env, episodes):
    agent = ef.load(shared_file(f"reference/sb3/{name}"))
    ours, theirs = (
        fleet.evaluate(env, agent, episodes=episodes, engine=one).returns[0]
        for one in ("warp", "compiled")
    )
    error = np.hypot(ours.std(ddof=1), theirs.std(ddof=1)) / episodes**0.5
    assert abs(ours.mean() - theirs.mean()) < 3 * error
    assert ours.mean() > 300


@pytest.mark.skipif(REAL, reason="on a GPU, Warp adds in no fixed order")
def test_on_a_cpu_neither_the_wave_nor_the_one_before_changes_a_bit(fleet):
    job = HOPPER, POLICY, population(fleet, HOPPER, POLICY, 5)
    results = [fleet.evaluate(*job, engine="warp", max_batch=most) for most in (2, 5, 2)]
    assert_same_bits(*results[:2])
    assert_same_bits(*results[1:])


@pytest.mark.parametrize("size", ['njmax="4"', 'nconmax="1"'])
def test_an_overflow_of_contacts_is_an_error_that_names_the_remedy(fleet, size, tmp_path):
    """The hopper falls over, and its whole length comes to lie on the floor."""
    env_kwargs = edited(tmp_path, "hopper.xml", ("<option ", f"<size {size}/><option "))
    options = {"env_kwargs": env_kwargs | {"terminate_when_unhealthy": False}, "episodes": 2}
    with pytest.raises(ef.InvalidJobError, match=r'overflowed.*<size nconmax="\d+" njmax="\d+"/>'):
        fleet.evaluate(HOPPER, ef.MLP(), np.ones(36), engine="warp", failure_fitness=0, **options)


def test_a_nan_action_fails_only_its_own_episode(fleet):
    policy = ef.MLP((2, 2), activation="relu")
    weights = np.zeros((3, fleet.num_params(HOPPER, policy)))
    weights[1, 22:28], weights[1, 30:32] = 3e38, (1, -1)  # Infinity less infinity.
    result = fleet.evaluate(HOPPER, policy, weights, engine="warp", max_steps=3, failure_fitness=0)
    assert result.ok.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("env", "policy", "options", "reason"),
    [
        ("Humanoid-v5", POLICY, {}, "MuJoCo Warp refuses its model: mjSOL_PGS"),
        ("CartPole-v1", POLICY, {}, "none of the MuJoCo tasks .* These are: Ant-v5"),
        ("HumanoidStandup-v5", POLICY, {}, "MuJoCo Warp refuses its model: mjSOL_PGS"),
        (HOPPER, POLICY, {"wrappers": ["ClipAction"]}, "the job has wrappers"),
        (HOPPER, POLICY, {"stint": 3, "resume": [ef.Bookmark()]}, "the job has resume"),
    ],
)
def test_a_job_that_it_cannot_run_is_refused_with_the_reason(fleet, env, policy, options, reason):
    with pytest.raises(ef.InvalidJobError, match=f"'warp' cannot run {env}: .*{reason}"):
        fleet.evaluate(env, policy, population(fleet, env, policy, 1), engine="warp", **options)


def test_a_simulator_that_strays_from_mujoco_is_refused(monkeypatch):
    from evalfleet.rollout.warp.simulator import Simulator

    step = Simulator.step
    monkeypatch.setattr(
        Simulator, "step", lambda self, actions, skip: step(self, actions, skip - 1)
    )
    with ef.local(0) as fleet, pytest.raises(ef.InvalidJobError, match="agreed with the CPU's"):
        fleet.evaluate(HOPPER, ef.MLP(), np.zeros(36), engine="warp")


def test_workers_share_the_device_and_auto_never_picks_it(gpu_fleet):
    job = HOPPER, POLICY, 0.1 * population(gpu_fleet, HOPPER, POLICY, 5)
    ours = gpu_fleet.evaluate(*job, engine="warp", max_steps=10, max_batch=2)
    theirs = gpu_fleet.evaluate(*job, max_steps=10)
    assert (ours.engine, ours.device, theirs.engine) == ("warp", DEVICE, "torch")
    np.testing.assert_allclose(ours.returns, theirs.returns, rtol=1e-4)
