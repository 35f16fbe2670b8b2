"""Runs on the user's own networks and environments, from a trained agent, and with a budget."""

import json

import numpy as np
import pytest
import safetensors.numpy
from click.testing import CliRunner
from gymnasium.envs.classic_control import CartPoleEnv

import evalfleet as ef
from evalfleet.cli import main
from evalfleet.evolve import Experiment, MuPlusLambda, SeparableCMAES, run
from tests.support.runs import config, log_of

BALANCING = np.float32([0, 0, -1, -1, 0, 0, 1, 1, 0, 0])


def build(row):
    return lambda observation: int(row @ observation > 0)


def forward(row, state, obs, out):
    for k in range(4):
        out[1] += row[k] * obs[k]


CUSTOM = ef.Custom(build, 4)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*.safetensors")}


@pytest.mark.parametrize(
    ("env", "policy"),
    [(CartPoleEnv, CUSTOM), ("CartPole-v1", ef.Compiled(forward, 4)), (CartPoleEnv, ef.GRU(1))],
)
def test_a_run_on_code_resumes_to_the_same_bits(env, policy, local_fleet, tmp_path):
    own = config(env=env, policy=policy, options={"max_steps": 30}, test_episodes=2)
    own |= {
        "optimiser": {"type": "es", "population": 4},
        "scoring": {"normalize_observations": True},
    }
    run(local_fleet, Experiment(own), tmp_path / "whole")
    run(local_fleet, Experiment(own, generations=2), tmp_path / "parts")
    run(local_fleet, Experiment(own), tmp_path / "parts")
    assert files(tmp_path / "parts") == files(tmp_path / "whole")
    with pytest.raises(ef.ConfigurationError, match="another run, whose policy"):
        run(local_fleet, Experiment(own, policy=ef.MLP()), tmp_path / "parts")


def test_the_command_takes_a_policy_and_starts_from_its_weights(tmp_path, local_fleet):
    (path := tmp_path / "config.json").write_text(
        json.dumps(config(test_episodes=2, generations=1))
    )
    words = ["evolve", str(path), "--workers", "1", "--policy", "tests.evolve.test_own:CUSTOM"]
    done = CliRunner().invoke(main, [*words, "--out", str(tmp_path / "a")])
    assert done.exit_code == 0, done.output
    weights = safetensors.numpy.load_file(tmp_path / "a/best.safetensors")["weights"]
    later = Experiment(path, policy=CUSTOM, start=tmp_path / "a").start(local_fleet)
    assert later.optimiser.favourites()["centre"].tolist() == weights.tolist()


@pytest.mark.parametrize(
    "optimiser",
    [
        *(
            {"type": kind, "sigma": 0.01, "population": 4}
            for kind in ("cma-es", "sep-cma-es", "es", "ga")
        ),
        {"type": "mu+lambda", "initial_range": 0.01, "parents": 4, "children": 1},
    ],
)
def test_a_run_starts_from_an_agent_with_its_environment(optimiser, local_fleet, tmp_path):
    about = {"env": "CartPole-v1", "options": {"max_steps": 90, "wrappers": ["FlattenObservation"]}}
    ef.save_model(tmp_path / "agent.safetensors", ef.MLP(), BALANCING, about)
    document = {"start": "agent.safetensors", "generations": 1, "optimiser": optimiser}
    (path := tmp_path / "config.json").write_text(json.dumps(document))
    test = run(local_fleet, Experiment(path), out := tmp_path / "run")
    assert log_of(out)[0]["mean"] > 70
    assert "start" in [finalist["name"] for finalist in test["finalists"]]
    assert ef.load(out).options == about["options"]
    run(local_fleet, Experiment(out / "config.json", generations=2), out)
    assert len(log_of(out)) == 2


def test_weights_of_another_length_are_refused(local_fleet):
    with pytest.raises(ef.ConfigurationError, match="start: expected the policy's 10 weights"):
        Experiment(config(), start=np.zeros(9)).start(local_fleet)


def test_a_run_stops_at_its_budget_or_its_target_and_may_be_given_more(local_fleet, tmp_path):
    def until(**stop):
        test = run(local_fleet, Experiment(config(generations=None, stop=stop)), tmp_path)
        return test["stopped"], log_of(tmp_path)

    reason, (first,) = until(seconds=1e-9)
    assert reason == "seconds"
    for _ in range(2):
        reason, log = until(steps=first["steps"] + 1)
        assert (reason, len(log)) == ("steps", 2)
    reason, log = until(fitness=500, steps=10**9)
    assert reason == "fitness"
    assert max(line["best"] for line in log) == 500
    assert len(log) == 2 or log[-2]["best"] < 500


def test_separable_cma_es_takes_a_large_network_and_learns_each_scale():
    assert SeparableCMAES(50_000, population=4).ask().shape == (4, 50_000)
    optimiser, scales = SeparableCMAES(20, start=np.ones(20), population=16), np.logspace(0, 3, 20)
    for _ in range(300):
        optimiser.tell(-np.square(optimiser.ask() * scales).sum(axis=1))
    assert np.abs(optimiser.favourites()["centre"]).max() < 1e-3


@pytest.mark.parametrize("per_gene", [False, True])
def test_mutations_from_a_start_begin_as_small_as_its_range(per_gene):
    rows = MuPlusLambda(50, start=np.ones(50), initial_range=0.001, per_gene=per_gene).ask()
    assert 0.01 < abs(rows - 1).max() < 0.3


def test_a_config_may_spell_out_the_policy_of_its_start():
    agent = ef.TrainedAgent(policy=ef.LSTM(2), weights=np.zeros(70, np.float32))
    assert Experiment(config(policy={"type": "lstm", "hidden": "outputs"}), start=agent)
    with pytest.raises(ef.ConfigurationError, match="policy: expected none, or that of the agent"):
        Experiment(config(policy={"type": "lstm", "hidden": 3}), start=agent)


@pytest.mark.parametrize(
    ("scoring", "start", "complaint"),
    [
        ({"normalize_observations": True}, BALANCING, "expected false with `start`"),
        ({"behaviour": {"length": 1}}, None, "behaviour: expected it with novelty or a grid"),
        ({"novelty": {"among": 999}}, None, "novelty.among: expected an integer from 1 to"),
    ],
)
def test_keys_that_make_no_sense_together_are_refused(scoring, start, complaint):
    with pytest.raises(ef.ConfigurationError, match=complaint):
        Experiment(config(scoring=scoring), start=start)


def test_an_export_cannot_take_the_name_of_another_kind_of_file(inline_fleet, tmp_path):
    spaces = inline_fleet.spaces("CartPole-v1")
    with pytest.raises(ef.InvalidJobError, match=r"a name that ends in \.onnx"):
        ef.save_onnx(tmp_path / "best.safetensors", ef.MLP(), BALANCING, spaces)
