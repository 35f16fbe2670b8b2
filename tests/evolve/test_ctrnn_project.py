"""The configs and the environments of NeuroEvolution-CTRNN."""

import json

import gymnasium
import numpy as np
import pytest
from click.testing import CliRunner

import evalfleet as ef
from evalfleet.cli import main
from evalfleet.envs.ctrnn_wrappers import EndWhenStuck, ReacherMemory, StateInInfo, ZeroRewards
from evalfleet.evolve import Experiment, run
from tests.evolve.test_configs import FEED_FORWARD, NESTED, edited
from tests.support.runs import outcome
from tests.support.shared import shared_file

NOVELTY = {
    "novelty_weight": 1,
    "distance": "NCD",
    "novelty_nearest_k": 2,
    "max_recorded_behaviors": 3,
    "recorded_behaviors_per_generation": 2,
    "behavior_source": "brain",
    "behavioral_interval": -1,
    "behavioral_max_length": -1,
}
SPACE = edited(
    NESTED, {"brain.number_neurons": [2, 3, 4], "optimizer.sigma": [0.5, 1], "novelty": []}
)


def theirs(name):
    return json.loads(shared_file(f"reference/configs/theirs/{name}.json").read_text())


@pytest.mark.parametrize(
    ("name", "env", "genes"),
    [
        ("cma_es_basic", "BipedalWalker-v3", 10 * (24 + 10 + 4 + 1) + 2),
        ("cnn_ctrnn", "QbertNoFrameskip-v4", None),
        ("concatenated_brain_lstm", "CartPole-v1", 80 + 272 + 4 * 8 * 26 + 72 + 18),
        ("default", "LunarLander-v3", 10 * (9 + 10 + 4 + 1) + 2),
        ("mu_basic_design_space", "BipedalWalker-v3", None),
        ("reacher_memory_ctrnn_novel", "Reacher-v4", None),
    ],
)
def test_each_of_its_configs_runs_a_generation(name, env, genes, local_fleet):
    config = theirs(name)
    Experiment(config)
    smaller = {"mu": 5, "lambda_": 3, "population_size": 6, "tournsize": 2}
    config["optimizer"] |= {k: v for k, v in smaller.items() if k in config["optimizer"]}
    config["episode_runner"] |= {"number_fitness_runs": 1, "max_steps_per_run": 100}
    evolution = (experiment := Experiment(config)).start(local_fleet)
    assert experiment.env == env
    assert genes in (None, evolution.optimiser.ask().shape[1])
    assert evolution.step().steps > 0


def test_its_novelty_and_its_cnn_mean_what_they_do_there():
    experiment = Experiment(theirs("cnn_ctrnn"))
    scoring, stages = experiment.config["scoring"], experiment.config["policy"]["stages"]
    assert [stage["type"] for stage in stages] == [*["conv", "max-pool"] * 2, "ctrnn"]
    assert (stages[2]["activation"], stages[2]["kernel"], stages[3]["stride"]) == ("sigmoid", 5, 2)
    assert [scoring["behaviour"][key] for key in ("source", "interval", "length")] == [
        "action",
        100,
        20,
    ]
    assert [*scoring["novelty"].values()] == [0.7, "euclid", 5, 100, 2, 100, True]
    frames = {"screen_size": 64, "scale_obs": True, "terminal_on_life_loss": True}
    assert experiment.config["options"]["wrappers"] == [
        ["ZeroRewards", {"values": [300, 325, 500, 525]}],
        ["AtariPreprocessing", frames | {"grayscale_obs": False}],
    ]
    assert "brain.cnn_conf.use_bias" in experiment.ignored


@pytest.mark.parametrize(
    ("env", "complaint"),
    [
        ("procgen:procgen-heist-v0", "package procgen"),
        ("ReverseShaped-v0", "package gym-algorithmic"),
        ("Ant-v2", "package mujoco-py"),
        ("CartPole-v1", "behavior_source: the state of the brain as a behaviour is not supported"),
    ],
)
def test_a_config_loads_and_then_names_what_it_lacks(env, complaint, local_fleet):
    experiment = Experiment(NESTED | {"environment": env, "novelty": NOVELTY})
    with pytest.raises(ef.ConfigurationError, match=complaint):
        experiment.start(local_fleet)


def test_each_draw_takes_one_of_each_list():
    drawn = [Experiment(SPACE, draw=number) for number in range(40)]
    pairs = {(one.config["policy"]["neurons"], one.config["optimiser"]["sigma"]) for one in drawn}
    assert pairs == {(neurons, sigma) for neurons in (2, 3, 4) for sigma in (0.5, 1)}
    assert drawn[7].config == Experiment(dict(reversed(SPACE.items())), draw=7).config
    assert "brain.number_neurons = " in drawn[0].notes[0]
    layers = edited(NESTED, {"brain": FEED_FORWARD, "brain.hidden_layers": [[4, 8], [16]]})
    stages = (Experiment(layers, draw=n).config["policy"]["stages"][0] for n in range(20))
    assert {tuple(stage["hidden"]) for stage in stages} == {(4, 8), (16,)}


def test_a_drawn_seed_is_reported_and_kept_when_the_run_resumes(local_fleet, tmp_path):
    config = SPACE | {"random_seed": -1}
    run(local_fleet, first := Experiment(config, generations=1), tmp_path / "a")
    run(local_fleet, second := Experiment(config), tmp_path / "a")
    seed = first.config["seed"]
    assert seed != second.config["seed"]
    assert str(seed) in second.continued_in(tmp_path / "a").notes[0]
    run(local_fleet, Experiment(config, seed=seed), tmp_path / "b")
    assert outcome(tmp_path / "a") == outcome(tmp_path / "b")


def test_the_command_sweeps(tmp_path):
    (path := tmp_path / "space.json").write_text(json.dumps(SPACE))
    words = ["evolve", str(path), "--out", str(tmp_path / "out"), "--runs", "3", "--workers", "1"]
    done = CliRunner().invoke(main, words)
    assert done.exit_code == 0, done.output
    stored = [json.loads(one.read_text()) for one in sorted(tmp_path.glob("out/*/config.json"))]
    assert stored == [Experiment(SPACE, draw=number).config for number in range(3)]
    assert "run-3" in done.stdout.splitlines()[-1]


def test_a_run_that_the_first_release_made_of_such_a_config_resumes(local_fleet, tmp_path):
    """There a feed-forward brain was an MLP, and BipedalWalker had no wrapper."""
    config = edited(NESTED, {"brain": FEED_FORWARD, "episode_runner.max_steps_per_run": 5})
    config["environment"] = "BipedalWalker-v3"
    policy = {"type": "mlp", "hidden": [4, 2], "output": "tanh", "bias": False}
    then = Experiment(config).config | {"policy": policy, "options": {"max_steps": 5}}
    run(local_fleet, Experiment(then | {"test_episodes": 100}, generations=1), tmp_path)
    run(local_fleet, Experiment(config), tmp_path, (lines := []).append)
    assert [line.generation for line in lines] == [2]
    assert isinstance(ef.load(tmp_path).policy, ef.MLP)


@pytest.mark.filterwarnings("ignore:.*out of date")
def test_reacher_memory():
    env = ReacherMemory(gymnasium.make("Reacher-v4"), 2, 3, 4)
    env.reset(seed=0)
    seen, rewards, ended, _, infos = zip(*(env.step(np.ones(2)) for _ in range(10)), strict=True)
    assert [bool(one[[4, 5, 8, 9, 10]].any()) for one in seen] == [True] * 2 + [False] * 8
    assert [info["reward_ctrl"] != 0 for info in infos] == [False] * 6 + [True] * 4
    assert [reward != 0 for reward in rewards] == [False] * 5 + [True] * 5
    assert ended == (False,) * 9 + (True,)


class Still(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(0, 1000, (3,))

    def step(self, action):
        return action, action[0], False, False, {}


def test_the_walker_is_stopped_on_its_51st_slow_step_in_a_row():
    env, slow = EndWhenStuck(Still()), np.zeros(3)
    steps = [env.step(action) for action in [*[slow] * 50, slow + 1, *[slow] * 51]]
    assert [k for k, step in enumerate(steps) if step[2]] == [101]
    assert steps[-1][1] == -100


def test_rewards_are_zeroed_and_states_are_shown():
    env = StateInInfo(ZeroRewards(Still(), [300, 500]))
    assert [env.step(np.full(3, reward))[1] for reward in (25, 300)] == [25, 0]
    assert env.step(np.ones(3))[4]["state"].tolist() == [1, 1, 1]
    (hopper := StateInInfo(gymnasium.make("Hopper-v5"))).reset(seed=0)
    np.testing.assert_array_equal(
        hopper.step(np.zeros(3))[4]["state"], hopper.unwrapped.data.qpos * 0.01
    )
