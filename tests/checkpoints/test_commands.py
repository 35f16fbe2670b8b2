import csv
import json
import shutil
import socket
import sys
from dataclasses import asdict
from pathlib import Path

import gymnasium
import imageio.v2 as imageio
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageSequence
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import evalfleet as ef
from evalfleet.analysis.statistics import compare, summarize
from evalfleet.cli import main, plot
from evalfleet.importers import load_model, load_sb3, save_model
from tests.importers.agents import agent, rewards_of, save
from tests.importers.probe import PROBE
from tests.importers.zoo import save_run
from tests.support.cluster import ENVS, evalfleet_command
from tests.support.scripts import run

ENV = "CartPole-v1"
POLICY = ef.MLP(bias=False)
GOOD, BAD = [0, 0, 0, 0, 0, 0, 1, 1], [0, 0, 0, 0, 0, 0, 0, -1]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model("good.safetensors", POLICY, GOOD, {"step": 2_000})
    save_model("bad.safetensors", POLICY, BAD, {"step": 1_000})


@pytest.fixture
def evalfleet(service, monkeypatch):
    """Runs a command in this process, with the shared service."""
    monkeypatch.setenv("EVALFLEET_CONNECT", service.address)

    def invoke(line, status=0):
        done = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return invoke


@pytest.fixture
def recorded(evalfleet):
    def record(arguments="", model="bad.safetensors", env=ENV, path="result.json"):
        text = evalfleet(f"evaluate {model} --env {env} --episodes 5 --json {arguments}").stdout
        Path(path).write_text(text)
        return json.loads(text)

    return record


def test_a_model_zip_is_scored_and_replayed_with_no_server(tmp_path):
    model = agent(PPO, normalize={})
    save(model, tmp_path)
    embedded = ["--workers", 1, "--env-module", "tests.importers.probe"]
    command = ["evaluate", "model.zip", "--vecnormalize", "vecnormalize.pkl", "--env", PROBE]
    printed = run(evalfleet_command(*command, "--json", *embedded), tmp_path).stdout
    result = json.loads(printed)
    assert len(result["returns"]) == 100
    np.testing.assert_allclose(result["returns"], rewards_of(model, result["seeds"]), atol=1e-4)

    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "result.json").write_text(printed, "utf-16")  # As PowerShell's > writes it
    replayed = run(evalfleet_command("replay", "result.json", *embedded), elsewhere)
    assert "as recorded" in replayed.stdout


def test_the_summary_the_json_and_the_csv_tell_the_same(evalfleet, service_fleet):
    expected = service_fleet.evaluate(ENV, POLICY, BAD, episodes=30, seed=7, actions="sampled")
    summary = summarize(expected.returns, 0.9)
    line = f"evaluate bad.safetensors --env {ENV} --episodes 30 --seed 7 --actions sampled"

    text = evalfleet(f"{line} --confidence 0.9").stdout
    assert f"{summary.mean:.5g}  [{summary.mean_low:.5g}, {summary.mean_high:.5g}]" in text
    assert "30 episodes" in text
    document = json.loads(evalfleet(f"{line} --confidence 0.9 --json").stdout)
    assert document["summary"] == asdict(summary)
    assert document["seeds"] == expected.seeds[0].tolist()
    rows = list(csv.DictReader(evalfleet(f"{line} --csv").stdout.splitlines()))
    assert [float(row["return"]) for row in rows] == document["returns"]
    assert document["returns"] == expected.returns[0].tolist()


def test_the_infinite_interval_of_one_episode_is_null_in_json(recorded):
    assert recorded("--episodes 1")["summary"]["mean_low"] is None


def test_a_budget_of_steps_and_values_of_info_are_reported(evalfleet):
    save_model("lake.safetensors", POLICY, np.zeros(64))
    line = 'evaluate lake.safetensors --env FrozenLake-v1 --env-kwargs {"is_slippery":false}'
    line += " --max-steps 10 --steps 200 --info prob=sum"
    assert json.loads(evalfleet(f"{line} --json").stdout)["info"] == {"prob": [10] * 20}
    assert evalfleet(line).stdout.splitlines()[-1].split()[:2] == ["prob", "10"]
    assert evalfleet(f"{line} --csv").stdout.splitlines()[0].endswith(",info.prob")


def test_unused_statistics_get_a_warning_apart_from_the_output(evalfleet, tmp_path, name):
    save(agent(PPO, normalize={}), tmp_path)
    done = evalfleet(f"models import model.zip {name}")
    assert done.stdout == f"{name}@1\n"
    assert "Warning: vecnormalize.pkl lies beside the model" in done.stderr


def test_compare_pairs_a_file_with_a_version(evalfleet, service_fleet, name):
    service_fleet.publish(name, POLICY, GOOD)
    line = f"compare bad.safetensors {name}@latest --env {ENV} --episodes 10"
    expected = compare(*(service_fleet.evaluate(ENV, POLICY, w, episodes=10) for w in (BAD, GOOD)))
    document = json.loads(evalfleet(f"{line} --json").stdout)
    assert document.items() >= asdict(expected).items()
    assert evalfleet(line).stdout.endswith(f"lost 10.\n{name}@1 is better.\n")
    same = evalfleet(f"compare {name}@1 good.safetensors --env {ENV}").stdout
    assert "do not tell them apart" in same


@pytest.mark.parametrize("noise", ["", "--actions sampled", "--epsilon 0.5"])
def test_replay_films_the_episode_that_was_scored(evalfleet, recorded, noise):
    result = recorded(noise)
    best = max(result["returns"])
    assert (
        f"returned {best:g}, as"
        in evalfleet("replay result.json --episode best --out a.gif").stdout
    )
    with Image.open("a.gif") as gif:
        assert sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif)) == 20 * (
            best + 1
        )


def test_a_video_shows_what_the_environment_draws(evalfleet, recorded):
    save_model("swing.safetensors", POLICY, [0, 0, 1])
    result = recorded("--max-steps 12", "swing.safetensors", "Pendulum-v1")
    evalfleet("replay result.json --episode 3 --out a.mp4")
    frames = np.array(imageio.mimread("a.mp4"), float)
    with gymnasium.make("Pendulum-v1", render_mode="rgb_array") as env:
        env.reset(seed=result["seeds"][3])
        errors = np.abs(frames - env.render()).mean(axis=(1, 2, 3))
    assert (len(frames), errors.argmin()) == (13, 0)
    assert errors[0] < 3


def test_replay_keeps_to_the_version_and_leaves_its_score(evalfleet, recorded, service_fleet, name):
    service_fleet.publish(name, POLICY, BAD, metadata={"step": 5})
    result = recorded(model=f"{name}@latest")
    assert (result["model"], result["metadata"]) == (f"{name}@1", {"step": 5})
    service_fleet.publish(name, POLICY, GOOD)
    curve = service_fleet.models.curve(name)
    assert "as recorded" in evalfleet("replay result.json").stdout
    assert service_fleet.models.curve(name) == curve


def test_replay_notices_a_model_that_was_overwritten(evalfleet, recorded):
    recorded()
    shutil.move("bad.safetensors", "moved")
    shutil.copy("good.safetensors", "bad.safetensors")
    assert "not the model that was scored" in evalfleet("replay result.json", 1).stderr
    evalfleet("replay result.json --model moved")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"returns": [1.5] * 5}, "expected the return 1.5, got"),
        ({"returns": [1.5]}, "returns: expected one a seed"),
        ({"returns": [None] * 5}, "returns[0]: expected a number"),
        ({"format_version": 2}, "needs a later evalfleet"),
        ({"format": None}, "expected what `evalfleet evaluate --json` prints"),
        ({"env": "os:CartPole-v1"}, "may not import code"),
        ({"options": {"steps": 5}}, "unknown option 'steps'"),
        ({"model": 3}, "model: expected a str"),
    ],
)
def test_replay_refuses_a_result_that_is_not_true(evalfleet, recorded, change, complaint):
    Path("result.json").write_text(json.dumps(recorded() | change))
    assert complaint in evalfleet("replay result.json --out a.gif", 1).stderr
    assert not Path("a.gif").exists()


@pytest.mark.filterwarnings("ignore:.*render_mode")
def test_an_environment_that_cannot_draw_leaves_no_file(evalfleet, recorded):
    save_model("toy.safetensors", POLICY, [1])
    recorded(model="toy.safetensors", env="test/SeedEcho-v0")
    before = set(Path().iterdir())
    done = evalfleet(f"replay result.json --out a.gif --env-module {ENVS}", 1)
    assert "could not be filmed" in done.stderr
    assert set(Path().iterdir()) == before


@pytest.fixture
def drawn(monkeypatch):
    """The axes of each figure that `plot` draws."""
    axes, draw = [], plot.draw

    def spy(*arguments):
        axes.extend((figure := draw(*arguments)).axes)
        return figure

    monkeypatch.setattr(plot, "draw", spy)
    return axes


@pytest.mark.parametrize("statistic", ["mean", "iqm"])
@pytest.mark.parametrize("published", [True, False], ids=["versions", "files"])
def test_plot_draws_each_score_and_its_interval_at_its_step(
    evalfleet, recorded, drawn, name, published, statistic
):
    summaries = {}
    for step, model in ((2_000, "good.safetensors"), (1_000, "bad.safetensors")):
        if published:
            model = evalfleet(f"models import {model} {name}").stdout
        summaries[step] = recorded(model=model, path=f"{step}.json")["summary"]
    evalfleet(f"plot {name if published else '2000.json 1000.json'} --statistic {statistic}")

    (axes,) = drawn
    assert axes.lines[0].get_xydata().tolist() == [
        [s, summaries[s][statistic]] for s in (1000, 2000)
    ]
    assert set(map(tuple, axes.collections[0].get_paths()[0].vertices)) == {
        (step, summary[f"{statistic}_{end}"])
        for step, summary in summaries.items()
        for end in ("low", "high")
    }
    assert imageio.imread("curve.png").std() > 0


def test_plot_does_not_mix_conditions(evalfleet, recorded, drawn, service_fleet, name):
    service_fleet.publish(name, POLICY, GOOD)
    assert "no scores yet" in evalfleet(f"plot {name}", 1).stderr
    recorded(model=f"{name}@1", path="a.json")
    recorded("--max-steps 4", model=f"{name}@1", path="b.json")
    assert "max_steps=4" in evalfleet("plot a.json b.json", 1).stderr
    assert "max_steps=4" in evalfleet(f"plot {name}", 1).stderr
    evalfleet(f"plot {name} --conditions {ENV} --out a.svg")
    assert drawn[0].get_xlabel() == "version"


def test_a_missing_extra_gives_the_command_that_installs_it(evalfleet, recorded, monkeypatch):
    recorded()
    monkeypatch.delitem(sys.modules, "evalfleet.cli.video", raising=False)
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    assert 'pip install ".[video]"' in evalfleet("replay result.json --out a.gif", 1).stderr


def test_models_are_imported_listed_exported_and_deleted(evalfleet, tmp_path, name):
    def versions():
        listed = json.loads(evalfleet(f"models list {name} --json").stdout)
        return [(each["version"], each["metadata"]) for each in listed]

    model = agent(PPO, normalize={})
    model.num_timesteps = 77
    expected = load_sb3(*save(model, tmp_path))
    evalfleet(f"models import bad.safetensors {name}")
    evalfleet(f"models import good.safetensors {name}")
    evalfleet(f"models import model.zip {name} --vecnormalize vecnormalize.pkl")
    assert versions() == [(1, {"step": 1_000}), (2, {"step": 2_000}), (3, {"step": 77})]
    assert f"{name}@3" in evalfleet("models list").stdout

    evalfleet(f"models export {name}@latest out.safetensors")
    policy, weights, metadata = load_model("out.safetensors")
    assert (policy, weights.tolist(), metadata) == (expected[0], expected[1].tolist(), {"step": 77})
    evalfleet(f"models prune {name} --keep-last 2")
    evalfleet(f"models delete {name}@3")
    assert versions() == [(2, {"step": 2_000})]
    assert name in evalfleet(f"models export {name}@1 out.safetensors", 1).stderr


@pytest.mark.parametrize(
    ("line", "status", "complaint"),
    [
        (f"evaluate absent.zip --env {ENV}", 2, "'absent.zip': no such file"),
        (f"evaluate result.json --env {ENV}", 1, "result.json: expected a Stable-Baselines3"),
        (f"evaluate absent@1 --env {ENV}", 1, "absent"),
        ("evaluate bad.safetensors --env Acrobot-v1", 1, "weights: expected"),
        (f"evaluate bad.safetensors --env {ENV} --episodes 0", 1, "episodes: expected"),
        (f"evaluate bad.safetensors --env {ENV} --json --csv", 2, "got both"),
        (f"evaluate bad.safetensors --env {ENV} --env-kwargs g=1", 2, "expected JSON"),
        (f"evaluate bad.safetensors --env {ENV} --vecnormalize result.json", 2, "has its own"),
        ("replay result.json --episode 5", 1, "--episode: expected 0 to 4"),
        ("replay result.json --out a.txt", 1, "--out: expected"),
        ("replay result.json --out absent/a.gif", 1, "cannot write it"),
        ("replay bad.safetensors", 2, "expected --env"),
        ("replay result.json --env CartPole-v1", 2, "--env goes with a safetensors file"),
        ("plot result.json --x epoch", 1, "'epoch' of version 1: expected a number"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(evalfleet, recorded, line, status, complaint):
    recorded()
    assert complaint in evalfleet(line, status).stderr


def test_a_scheduler_that_is_not_there_is_reported(evalfleet):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert address in evalfleet(f"evaluate a@1 --env {ENV} --connect {address}", 1).stderr


def test_a_model_is_scored_as_it_was_saved_unless_a_flag_says_otherwise(evalfleet, name):
    saved = {"max_steps": 7, "env_kwargs": {"g": 2.0}}
    model = ef.MLP(), [0.5, 1, -1, 0]
    save_model("m.safetensors", *model, {"env": "Pendulum-v1", "options": saved})
    evalfleet(f"models import m.safetensors {name}")
    for source in ("m.safetensors", f"{name}@latest"):
        document = json.loads(evalfleet(f"evaluate {source} --episodes 2 --json").stdout)
        assert (document["env"], document["options"]) == ("Pendulum-v1", saved)
        assert document["lengths"] == [7, 7]
    shorter = json.loads(evalfleet("evaluate m.safetensors --max-steps 3 --json").stdout)
    assert shorter["options"] == saved | {"max_steps": 3}
    assert "expected --env" in evalfleet("evaluate good.safetensors", 2).stderr


def test_options_saved_for_another_environment_are_named_and_left_out(evalfleet):
    noted = {"env": "Pendulum-v1", "options": {"env_kwargs": {"g": 2.0}}}
    save_model("m.safetensors", POLICY, GOOD, noted)
    done = evalfleet(f"evaluate m.safetensors --env {ENV} --episodes 2")
    assert f"do not apply to {ENV}: env_kwargs" in done.stderr


def test_a_run_of_the_zoo_needs_no_flag_and_its_result_replays(evalfleet, tmp_path):
    env = VecNormalize(make_vec_env(ENV, wrapper_class=TimeFeatureWrapper))
    config = {"normalize": True, "env_wrapper": "sb3_contrib.common.wrappers.TimeFeatureWrapper"}
    run = save_run(tmp_path, PPO("MlpPolicy", env), ENV, config)
    Path("result.json").write_text(evalfleet(f"evaluate {run} --episodes 3 --json").stdout)
    document = json.loads(Path("result.json").read_text())
    assert document["options"] == {"wrappers": ["TimeFeature"]}
    assert document["vecnormalize"] == str(run / ENV / "vecnormalize.pkl")
    assert "as recorded" in evalfleet("replay result.json --episode best").stdout


@pytest.mark.parametrize("as_json", ["", "--json"])
@pytest.mark.parametrize(
    ("candidate", "baseline", "status"), [("bad", "good", 1), ("good", "bad", 0), ("bad", "bad", 0)]
)
def test_compare_fails_only_if_the_first_is_worse(evalfleet, candidate, baseline, status, as_json):
    line = f"compare {candidate}.safetensors {baseline}.safetensors --env {ENV} --episodes 10"
    ungated = evalfleet(f"{line} {as_json}")
    done = evalfleet(f"{line} {as_json} --fail-if-worse", status)
    assert done.stdout == ungated.stdout
    assert ("bad.safetensors is worse than good" in done.stderr) == bool(status)


def test_compare_takes_the_environment_that_both_models_name(evalfleet):
    for file, env in (("a", ENV), ("b", "Acrobot-v1")):
        save_model(f"{file}.safetensors", POLICY, GOOD, {"env": env})
    assert evalfleet("compare a.safetensors bad.safetensors --episodes 2").stdout.startswith(ENV)
    said = evalfleet("compare a.safetensors b.safetensors", 2).stderr
    assert f"the models name {ENV} and Acrobot-v1" in said


def test_wrappers_on_the_command_line_replace_those_that_cannot_be_honoured(evalfleet, tmp_path):
    run = save_run(tmp_path, PPO("MlpPolicy", ENV), ENV, {"env_wrapper": "mine.Shaping"})
    assert "cannot honour the wrapper 'mine.Shaping'" in evalfleet(f"evaluate {run}", 1).stderr
    assert f"on {ENV}: 2 episodes" in evalfleet(f"evaluate {run} --wrappers [] --episodes 2").stdout
