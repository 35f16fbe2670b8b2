import json
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

import evalfleet as ef
from evalfleet.cli import main
from evalfleet.evolve import Experiment, run
from tests.support import scripts
from tests.support.cluster import ENVS, ROOT, clean_environment, evalfleet_command
from tests.support.runs import DUELS, config, log_of, outcome
from tests.support.waiting import eventually


@pytest.fixture
def evalfleet(service, tmp_path, monkeypatch):
    """Runs a command line on the service, in the test's folder."""
    monkeypatch.chdir(tmp_path)

    def invoke(line, status=0):
        words = [*shlex.split(line), "--connect", service.address]
        done = CliRunner().invoke(main, words, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return invoke


def test_a_run_writes_its_folder_and_its_models_can_be_scored_and_replayed(evalfleet, tmp_path):
    settings = config(options={"max_steps": 50, "env_kwargs": {"g": 9.0}})
    (tmp_path / "c.json").write_text(json.dumps(settings))
    shown = evalfleet("evolve c.json --out run --generations 3 --env Pendulum-v1").stdout
    folder = tmp_path / "run"
    log = log_of(folder)
    assert [line["generation"] for line in log] == [1, 2, 3]
    assert all(line["best"] > line["mean"] and line["seconds"] > 0 for line in log)
    assert {line["steps"] for line in log} == {32 * 4 * 50}
    assert f"{log[-1]['best']:.6g}" in shown
    assert (folder / "fitness.png").read_bytes().startswith(b"\x89PNG")
    resolved = json.loads((folder / "config.json").read_text())
    assert resolved == Experiment(settings, env="Pendulum-v1", generations=3).config
    assert "all 3 generations already" in evalfleet("evolve run/config.json --out run").stdout

    test = json.loads((folder / "test.json").read_text())
    suggested = shown.partition("again: evalfleet ")[2].strip()
    again = json.loads(evalfleet(f"{suggested} --seed {test['seed']} --json").stdout)
    assert again["summary"]["mean"] == pytest.approx(test["finalists"][0]["fitness"])
    member = next(folder.glob("hall_of_fame/*"))
    scored = evalfleet(f"evaluate {member} {suggested.split(maxsplit=2)[2]} --json").stdout
    (tmp_path / "result.json").write_text(scored)
    replayed = evalfleet("replay result.json --episode 3").stdout
    assert "as recorded" in replayed
    assert evalfleet(f"replay {member} --episode 3").stdout == replayed


def test_a_model_that_names_no_environment_needs_the_flag_to_be_replayed(evalfleet):
    ef.save_model("model.safetensors", ef.MLP(), [0] * 10)
    assert "expected --env" in evalfleet("replay model.safetensors", status=2).stderr
    assert "as recorded" in evalfleet("replay model.safetensors --env CartPole-v1").stdout


def test_a_retired_environment_points_at_the_flag_and_idle_keys_are_listed(evalfleet, tmp_path):
    settings = {"environment": "Hopper-v2", "number_generations": 1, "use_worker_processes": True}
    settings["optimizer"] = {"type": "CMA_ES", "population_size": 4, "sigma": 1}
    settings["brain"] = {"type": "FeedForward_NumPy", "hidden_layers": [2]}
    (tmp_path / "c.json").write_text(json.dumps(settings))
    said = evalfleet("evolve c.json --out run", status=1).stderr
    assert "successor is 'Hopper-v5'" in said
    assert "--env" in said
    assert not (tmp_path / "run").exists()
    shown = evalfleet("evolve c.json --out run --env CartPole-v1").output
    assert shown.count("use_worker_processes") == 1


@pytest.mark.parametrize("settings", [config(env="Pendulum-v1"), DUELS], ids=["cma-es", "ga"])
def test_after_kill_9_a_run_ends_as_if_never_stopped(evalfleet, local_fleet, tmp_path, settings):
    settings = settings | {"generations": 10**6}
    (tmp_path / "c.json").write_text(json.dumps(settings))
    command = evalfleet_command("evolve", "c.json", "--out", "run", "--workers", 1)
    command += ["--env-module", ENVS]
    log = tmp_path / "run/log.jsonl"

    def lines():
        return log.read_bytes().count(b"\n") if log.exists() else 0

    with subprocess.Popen(command, env=clean_environment(), stdout=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: process.poll() is not None or lines() >= 20, timeout=200)
            refusal = evalfleet("evolve c.json --out run", status=1).stderr
        finally:
            process.kill()
    assert "another process is running in it" in refusal

    generations = lines() + 5
    assert (
        "Resumed after" in evalfleet(f"evolve c.json --out run --generations {generations}").stdout
    )
    run(local_fleet, Experiment(settings, generations=generations), tmp_path / "whole")
    assert outcome(tmp_path / "run") == outcome(tmp_path / "whole")


def test_an_env_module_is_found_in_the_current_folder(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('Mine-v0', 'gymnasium.envs.classic_control:CartPoleEnv')"
    )
    settings = config() | {"env": "Mine-v0", "generations": 1, "options": {"max_steps": 5}}
    (tmp_path / "c.json").write_text(json.dumps(settings))
    # Like the installed command, -P leaves the current folder off the path.
    command = [sys.executable, "-P", "-m", "evalfleet"]
    for line in ("evolve c.json --out run", "replay run/best.safetensors"):
        scripts.run([*command, *line.split(), "--workers=1", "--env-module=mine"], tmp_path)
    assert len(log_of(tmp_path / "run")) == 1


@pytest.fixture(scope="module")
def fleet_with_mpe():
    with ef.local(workers=1, env_modules=["mpe2"]) as fleet:
        yield fleet


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/configs/*.json")), ids=lambda p: p.stem)
def test_the_example_configs_run(path, fleet_with_mpe):
    experiment = Experiment(path)
    assert not experiment.ignored
    assert experiment.start(fleet_with_mpe).step().steps > 0


def test_a_model_of_an_atari_game_is_scored_and_filmed_with_its_preprocessing(evalfleet, tmp_path):
    pytest.importorskip("ale_py", reason="needs the atari extra")
    settings = {
        "env": "ALE/Pong-v5",
        "generations": 1,
        "policy": {"type": "mlp"},
        "optimiser": {"type": "es", "population": 2},
        "options": {"max_steps": 3, "atari": {"screen_size": 8}},
        "hall_of_fame": 1,
        "test_episodes": 1,
    }
    (tmp_path / "c.json").write_text(json.dumps(settings))
    again = evalfleet("evolve c.json --out run").stdout.rpartition("evalfleet ")[2]
    assert json.loads(evalfleet(f"{again} --episodes 1 --json").stdout)["lengths"] == [3]
    assert "Saved 3 steps" in evalfleet("replay run/best.safetensors --out pong.gif").stdout
