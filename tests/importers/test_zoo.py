import json
import shutil
import warnings

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import evalfleet as ef
from evalfleet.envs import wrappers
from evalfleet.importers.sb3.vecnormalize import read_statistics
from evalfleet.spec.environment import checked_wrappers
from tests.importers.agents import save
from tests.importers.probe import Probe
from tests.importers.zoo import save_run, zoo_returns
from tests.support.shared import shared_file

SEEDS = [0, 1, 2]
TIME_FEATURE = "sb3_contrib.common.wrappers.TimeFeatureWrapper"
ATARI = "stable_baselines3.common.atari_wrappers.AtariWrapper"

pytestmark = pytest.mark.filterwarnings("ignore:.*plays its successor")


@pytest.fixture(scope="module")
def here():
    with ef.local(workers=0) as fleet:
        yield fleet


def lively(model):
    """Its actions depend on all that it sees."""
    with torch.no_grad():
        for tensor in model.policy.parameters():
            tensor.normal_(0, 1.5 / tensor[0].numel() ** 0.5 if tensor.ndim > 1 else 0.001)
            if tensor.ndim > 1:
                tensor -= tensor.mean(tuple(range(1, tensor.ndim)), keepdim=True)
    return model


@pytest.fixture
def run(tmp_path):
    """Saves a run of a small agent on Pendulum."""
    model = A2C("MlpPolicy", "Pendulum-v1", policy_kwargs={"net_arch": []})
    return lambda config, env="Pendulum-v1", **more: save_run(tmp_path, model, env, config, **more)


@pytest.mark.parametrize(
    "name",
    [
        *("qrdqn/CartPole-v1", "ppo/LunarLander-v2", "a2c/LunarLander-v2", "ppo/Swimmer-v3"),
        *("a2c/Swimmer-v3", "ars/Ant-v3", "ppo/BipedalWalker-v3", "a2c/BipedalWalker-v3"),
    ],
)
def test_a_folder_of_the_zoo_scores_as_in_its_own_program(local_fleet, name):
    root = shared_file("reference/zoo")
    cases = map(json.loads, (root / "returns.jsonl").read_text().splitlines())
    (expected,) = (case for case in cases if case["agent"] == name)
    agent = ef.load(root / f"{name}_1")
    assert agent.env == expected["env"]
    result = local_fleet.evaluate(agent.env, agent, seeds=expected["seeds"])
    assert not result.warnings
    if "CartPole" in name or "Lunar" in name:
        np.testing.assert_allclose(result.returns[0], expected["returns"], atol=1e-3)
    else:  # The last bit of an action sends these down another path.
        theirs = ef.summarize(expected["returns"], confidence=0.999)
        assert theirs.mean_low < result.fitness[0] < theirs.mean_high


def test_old_statistics_are_read():
    file = shared_file("reference/zoo/pieces/her-FetchReach-v1-vecnormalize.pkl")
    sizes = {key: both.shape for key, both in read_statistics(file.read_bytes()).moments.items()}
    assert sizes == {"achieved_goal": (2, 3), "desired_goal": (2, 3), "observation": (2, 10)}


@pytest.mark.parametrize("engine", ["compiled", "gymnasium"])
def test_frames_are_stacked_after_they_are_normalised(here, tmp_path, engine):
    kwargs = {"g": 4.0, "max_episode_steps": 6}
    env = make_vec_env("Pendulum-v1", env_kwargs=kwargs, wrapper_class=TimeFeatureWrapper)
    model = lively(A2C("MlpPolicy", VecFrameStack(VecNormalize(env), 3), seed=0).learn(50))
    config = {"env_wrapper": TIME_FEATURE, "normalize": True, "frame_stack": 3}
    agent = ef.load(save_run(tmp_path, model, "Pendulum-v1", config, env_kwargs=kwargs))

    ours = here.evaluate(agent.env, agent, seeds=SEEDS, engine=engine)
    np.testing.assert_allclose(ours.returns[0], zoo_returns(model, SEEDS), atol=1e-4)
    assert not ours.warnings
    assert agent.metadata.items() >= {"algorithm": "a2c", "seed": 7, "step": 50}.items()


@pytest.mark.parametrize(
    ("algorithm", "policy", "game", "arguments"),
    [
        (PPO, "CnnPolicy", "Breakout", {}),
        (RecurrentPPO, "CnnLstmPolicy", "Breakout", {"action_repeat_probability": 0.25}),
        (PPO, "CnnPolicy", "MsPacman", {"terminal_on_life_loss": False, "screen_size": 42}),
    ],
)
def test_an_atari_score_is_a_whole_games_raw_reward(
    here, tmp_path, algorithm, policy, game, arguments
):
    gymnasium.register_envs(pytest.importorskip("ale_py", reason="needs the atari extra"))
    name, kwargs = f"{game}NoFrameskip-v4", {"max_num_frames_per_episode": 1500}
    env = make_vec_env(
        name, env_kwargs=kwargs, wrapper_class=AtariWrapper, wrapper_kwargs=arguments
    )
    small = {"features_extractor_kwargs": {"features_dim": 16}}
    model = lively(
        algorithm(policy, VecFrameStack(env, 4), seed=0, policy_kwargs=small, n_steps=64)
    )
    config = {"env_wrapper": [{ATARI: arguments} if arguments else ATARI], "frame_stack": 4}
    agent = ef.load(save_run(tmp_path, model, name, config, env_kwargs=kwargs))
    assert agent.options["actions"] == "sampled"

    ours = here.evaluate(agent.env, agent, seeds=[1], actions="greedy")
    assert ours.returns[0].tolist() == zoo_returns(model, [1])
    assert ours.returns.max() > (0 if game == "Breakout" else 50)


def test_atari_frames_are_stable_baselines3s_through_every_life():
    gymnasium.register_envs(pytest.importorskip("ale_py", reason="needs the atari extra"))
    name, usual = "BreakoutNoFrameskip-v4", ["AtariWrapper", ("VecFrameStack", {"n_stack": 4})]
    theirs = VecFrameStack(make_vec_env(name, seed=3, wrapper_class=AtariWrapper), 4)
    ours = wrappers.wrap(gymnasium.make(name), checked_wrappers("wrappers", usual))
    expected, (seen, _), over, lives, total = theirs.reset(), ours.reset(seed=3), False, 0, 0
    for action in np.random.default_rng(0).integers(4, size=10_000):
        np.testing.assert_array_equal(seen, expected[0])
        expected, _, (lost,), (info,) = theirs.step([action])
        seen, reward, over, *_ = ours.step(action)
        lives, total = lives + lost, total + reward
        if over:
            break
    assert (lives, total) == (5, info["episode"]["r"])


def test_an_atari_agent_with_no_settings_gets_the_usual_frames(here, tmp_path):
    gymnasium.register_envs(pytest.importorskip("ale_py", reason="needs the atari extra"))
    env = VecFrameStack(make_vec_env(name := "PongNoFrameskip-v4", wrapper_class=AtariWrapper), 4)
    model = A2C("CnnPolicy", env, policy_kwargs={"features_extractor_kwargs": {"features_dim": 8}})
    folder = save_run(tmp_path, model, name, {})
    config = shared_file("reference/zoo/pieces/ppo-PongNoFrameskip-v4-config.yml")
    shutil.copy(config, folder / name / "config.yml")
    job = {"max_steps": 70, "actions": "sampled", "moments": True}
    expected = here.evaluate(name, ef.load(folder), **job)
    with pytest.warns(RuntimeWarning, match="gets the usual wrappers"):
        alone = here.evaluate(name, ef.load(shutil.copy(folder / f"{name}.zip", tmp_path)), **job)
    np.testing.assert_array_equal(alone.moments.mean, expected.moments.mean)
    assert alone.fitness == expected.fitness < 0


@pytest.mark.parametrize(
    ("trained_on", "env"),
    [
        ("Pendulum-v0", "Pendulum-v1"),
        ("Walker2d-v3", "Walker2d-v4"),
        ("Reacher-v2", "Reacher-v4"),
        ("LunarLanderContinuous-v2", "LunarLanderContinuous-v3"),
        ("CarRacing-v0", "CarRacing-v3"),
    ],
)
def test_a_retired_id_becomes_its_nearest_successor_with_a_warning(run, trained_on, env):
    with pytest.warns(
        RuntimeWarning, match=f"{trained_on} no longer runs.*successor, {env}"
    ) as got:
        agent = ef.load(run({}, trained_on))
    assert got[0].filename == __file__
    assert (agent.env, agent.metadata["trained_on"]) == (env, trained_on)
    assert env in gymnasium.registry


def test_the_zoos_own_ids_hide_the_velocities(here, run):
    agent = ef.load(run({}, "PendulumNoVel-v1"))
    seen = here.collect(agent.env, agent, steps=5).states
    assert seen[:, :2].all()
    assert not seen[:, 2].any()


def test_an_id_of_a_known_package_needs_no_module(local_fleet, tmp_path):
    minigrid = pytest.importorskip("minigrid.wrappers", reason="needs minigrid")
    name = "MiniGrid-Empty-Random-5x5-v0"
    model = lively(
        A2C("MlpPolicy", make_vec_env(name, wrapper_class=minigrid.FlatObsWrapper), seed=0)
    )
    agent = ef.load(
        save_run(tmp_path, model, name, {"env_wrapper": "gym_minigrid.wrappers.FlatObsWrapper"})
    )
    assert local_fleet.evaluate(agent.env, agent, episodes=10).fitness > 0
    with pytest.raises(ef.InvalidJobError, match="needs the package pybullet-envs-gymnasium"):
        local_fleet.evaluate("AntBulletEnv-v0", agent)


def test_the_zoos_wrappers_are_translated(run):
    config = [
        {"utils.wrappers.FrameSkip": {"skip": 2}},
        {"gym.wrappers.resize_observation.ResizeObservation": {"shape": 64}},
        {"gym.wrappers.gray_scale_observation.GrayScaleObservation": {"keep_dim": True}},
        "stable_baselines3.common.monitor.Monitor",
        {"rl_zoo3.wrappers.HistoryWrapperObsDict": None},
        TimeFeatureWrapper,
    ]
    stack = {"stable_baselines3.common.vec_env.VecFrameStack": {"n_stack": 2}}
    assert ef.load(run({"env_wrapper": config, "vec_env_wrapper": [stack]})).options == {
        "wrappers": [
            ["FrameSkip", {"skip": 2}],
            ["ResizeObservation", {"shape": [64, 64]}],
            ["GrayscaleObservation", {"keep_dim": True}],
            *("History", "TimeFeature"),
            ["VecFrameStack", {"n_stack": 2}],
        ]
    }


def wrapped(env, *given):
    return wrappers.wrap(env, checked_wrappers("wrappers", given))


def test_history_shows_observations_and_then_actions():
    env, truth = wrapped(Probe("goals", steps=3), ("History", {"horizon": 2})), Probe("goals")
    first, action = truth.reset(seed=0)[0]["observation"], np.float32([0.5, 2, 1])
    assert env.reset(seed=0)[0]["observation"].tolist() == [0, 0, 0, *first, *[0] * 6]
    second = truth.step(action)[0]["observation"]
    assert env.step(action)[0]["observation"].tolist() == [*first, *second, 0, 0, 0, *action]


def test_skipped_frames_add_up_and_stop_at_the_end():
    env = wrapped(gymnasium.make("CartPole-v1", max_episode_steps=5), ("FrameSkip", {"skip": 3}))
    env.reset(seed=0)
    assert [env.step(0)[1:4] for _ in range(2)] == [(3, False, False), (2, False, True)]


def test_success_ends_an_episode_only_when_it_lasts():
    class Scripted(Probe):
        def step(self, action):
            return 0, -1, False, False, {"is_success": action}

    env = wrapped(Scripted(), ("EndOnSuccess", {"n_successes": 2, "reward_offset": 0.25}))
    steps = [env.step(success) for success in (1, 0, 1, 1)]
    assert [step[1:4] for step in steps] == [(-0.75, False, ends) for ends in (0, 0, 0, 1)]


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ({"env_wrapper": "mine.Shaping"}, "env_wrapper: cannot honour the wrapper 'mine.Shaping'"),
        ({"env_wrapper": "mine.FrameSkip"}, "cannot honour the wrapper 'mine.FrameSkip'"),
        ({"vec_env_wrapper": ["mine.Noise"]}, "vec_env_wrapper: cannot honour"),
        ({"env_wrapper": [3]}, "env_wrapper: expected a class's name"),
        ({"normalize": True}, r"expected .*vecnormalize\.pkl, since config\.yml has normalize"),
        ({"frame_stack": "four"}, "frame_stack: expected an integer.*'four'"),
        ({"env_kwargs": {"g": np.ones(2)}}, r"env_kwargs\['g'\]: expected a number"),
    ],
)
def test_a_setting_that_cannot_be_honoured_is_named(run, config, complaint):
    with pytest.raises(ef.CheckpointError, match=complaint):
        ef.load(run(config))


def test_a_registered_wrapper_is_honoured(here, run, monkeypatch):
    free = lambda env, pay: gymnasium.wrappers.TransformReward(env, lambda _: pay)  # noqa: E731
    monkeypatch.setitem(wrappers.REGISTERED, "mine.Shaping", free)
    agent = ef.load(run({"env_wrapper": [{"mine.Shaping": {"pay": 2}}]}))
    assert here.evaluate(agent.env, agent).fitness == 400


def test_no_python_in_the_settings_is_run(run, tmp_path):
    file, trap = run({}) / "Pendulum-v1/config.yml", tmp_path / "sprung"
    file.write_text(
        f"callback: !!python/object/apply:os.mkdir [{trap}]\n"
        f"normalize: \"dict(norm_obs=False, x=__import__('os').mkdir('{trap}'))\"\n"
    )
    assert ef.load(file.parent.parent).options == {}
    assert not trap.exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_are_read_however_an_editor_saved_them(run, encoding):
    folder = run({"env_wrapper": TIME_FEATURE}, env_kwargs={"g": 2.0})
    expected = ef.load(folder).options
    for file in folder.glob("*/*.yml"):
        file.write_text("# Édité\n" + file.read_text(), encoding, newline="\r\n")
    assert (
        ef.load(folder).options == expected == {"env_kwargs": {"g": 2}, "wrappers": ["TimeFeature"]}
    )


def test_each_model_of_a_run_gets_its_conditions(tmp_path):
    model = A2C("MlpPolicy", VecNormalize(make_vec_env("Pendulum-v1")))
    folder = save_run(tmp_path, model, "Pendulum-v1", {"normalize": True}, env_kwargs={"g": 2.0})
    final = ef.load(folder)
    for name in ("best_model", "rl_model_5_steps", "another"):
        model.save(folder / name)
    with warnings.catch_warnings(action="error"):
        best = ef.load(folder / "best_model")
    with pytest.warns(RuntimeWarning, match="scored with those of a later step"):
        earlier = ef.load(folder / "rl_model_5_steps.zip")
    for agent in (best, earlier):
        assert (agent.env, agent.options, agent.policy) == (final.env, final.options, final.policy)

    (folder / "Pendulum-v1.zip").unlink()
    with pytest.raises(
        ef.CheckpointError, match=r"has not finished\. Name a file in it.*best_model"
    ):
        ef.load(folder)


def test_a_run_from_a_hub_has_its_settings_beside_it(run):
    folder = run({"env_wrapper": TIME_FEATURE})
    hub = shutil.copytree(folder / "Pendulum-v1", folder.with_name("download"))
    shutil.copy(folder / "Pendulum-v1.zip", hub / "a2c-Pendulum-v1.zip")
    shutil.make_archive(hub / "train_eval_metrics", "zip", folder / "Pendulum-v1")
    agent = ef.load(hub)
    assert (agent.env, agent.options) == ("Pendulum-v1", {"wrappers": ["TimeFeature"]})


def test_saved_options_apply_unless_they_are_overridden(here, run, tmp_path):
    agent = ef.load(run({}, env_kwargs={"max_episode_steps": 7}))
    ef.save_model(file := tmp_path / "a.safetensors", agent.policy, agent.weights, agent.metadata)
    for one in (agent, file):
        assert here.evaluate(agent.env, one, env_kwargs=None).lengths == 7
    assert here.evaluate(agent.env, agent, env_kwargs={}).lengths == 200


def test_a_lone_model_whose_frames_were_stacked_after_normalising_gets_the_stack(here, tmp_path):
    env = make_vec_env("Pendulum-v1", env_kwargs=(kwargs := {"max_episode_steps": 6}))
    model = lively(A2C("MlpPolicy", VecFrameStack(VecNormalize(env), 3), seed=0).learn(50))
    path, statistics = save(model, tmp_path)
    with pytest.warns(RuntimeWarning, match="so 3 frames are stacked"):
        agent = ef.load(path)
    ours = here.evaluate("Pendulum-v1", agent, seeds=SEEDS, env_kwargs=kwargs)
    np.testing.assert_allclose(ours.returns[0], zoo_returns(model, SEEDS), atol=1e-4)
    assert not ours.warnings
    with pytest.raises(ef.CheckpointError, match="If VecFrameStack was put around VecNormalize"):
        ef.load_sb3(path, statistics)


def test_actions_are_smoothed_from_zero_and_noise_follows_the_seed():
    class Echo(Probe):
        def step(self, action):
            return action

    env = wrapped(Echo(), ("ActionSmoothing", {"smoothing_coef": 0.5}))
    for _ in range(2):
        env.reset()
        assert [env.step(4.0), env.step(4.0)] == [2, 3]
    env, sent = wrapped(Echo(), ("ActionNoise", {"noise_std": 0.2})), []
    for _ in range(2):
        env.reset(seed=0)
        sent.append(np.array([env.step(np.float32([1, 5, 0])) for _ in range(500)]))
    np.testing.assert_array_equal(*sent)
    assert sent[0][:, 0].max() == 1
    assert sent[0][:, 1].std() == pytest.approx(0.2, rel=0.1)


def test_publishing_an_agent_says_that_its_options_stay_behind(here, run):
    with pytest.warns(RuntimeWarning, match="give each job this agent's env_kwargs"):
        here.publish("zoo", ef.load(run({}, env_kwargs={"g": 2.0})))


@pytest.mark.parametrize("count", [2.0, "2", 0])
def test_a_frame_stack_names_a_bad_count(inline_fleet, count):
    wrappers = [("VecFrameStack", {"n_stack": count})]
    with pytest.raises(ef.InvalidJobError, match="n_stack: expected a whole number"):
        inline_fleet.evaluate("CartPole-v1", lambda _: 0, wrappers=wrappers)
