"""The command in a process of its own: beside a trainer, and killed."""

import contextlib
import json
import signal
import subprocess
import sys

import evalfleet as ef
from evalfleet.study.scorer import FEWEST_AT_ONCE
from tests.study.agents import save, save_normalised_ppo
from tests.support.cluster import clean_environment
from tests.support.scripts import run, run_on_terminal, script
from tests.support.waiting import eventually

SUITE = [sys.executable, "-m", "evalfleet", "suite", "logs", "--out", "out", "--workers", "1"]


@contextlib.contextmanager
def started(folder, *flags):
    with open(folder / "said", "w") as said:
        process = subprocess.Popen(
            [*SUITE, *flags], cwd=folder, env=clean_environment(), stdout=said, stderr=said
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def agents(folder):
    summary = folder / "out/summary.json"
    return json.loads(summary.read_bytes())["agents"] if summary.exists() else []


def test_watching_scores_a_checkpoint_only_when_it_and_its_statistics_are_whole(
    tmp_path, inline_fleet
):
    model, statistics = save_normalised_ppo(tmp_path / "trained")
    expected = inline_fleet.evaluate("CartPole-v1", ef.load(model, vecnormalize=statistics))
    logs = tmp_path / "logs"

    def write(source, share, reason):
        content = source.read_bytes()
        (logs / source.name).write_bytes(content[: int(share * len(content))])
        eventually(lambda: any(reason in (one["error"] or "scored!") for one in agents(tmp_path)))

    with started(tmp_path, "--watch", "--env", "CartPole-v1", "--episodes", "3") as process:
        eventually(lambda: "Watching" in (tmp_path / "said").read_text())
        logs.mkdir()
        write(model, 0.5, "cut short")
        write(model, 1, "waiting for its VecNormalize statistics")
        write(statistics, 0.5, statistics.name)
        assert not list(tmp_path.glob("out/scores/*"))
        write(statistics, 1, "scored!")
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert [one["weights_digest"] for one in agents(tmp_path)] == [expected.weights_digest]


def test_a_kill_loses_no_finished_score(tmp_path):
    (tmp_path / "gated.py").write_text(
        "import os, time, gymnasium\n"
        "from gymnasium.envs.classic_control import CartPoleEnv\n"
        "class Gated(CartPoleEnv):\n"
        "    def step(self, action):\n"
        "        while not os.path.exists('open'):\n"
        "            time.sleep(0.01)\n"
        "        return super().step(action)\n"
        "gymnasium.register('Gated-v0', Gated, max_episode_steps=5)\n"
    )
    save(tmp_path / "logs/a.safetensors")
    save(tmp_path / "logs/b.safetensors", env="Gated-v0")
    # One worker waits at the gate with the one episode, and the other is free.
    flags = "--episodes", "1", "--env-module", "gated", "--workers", "2"
    with started(tmp_path, *flags):
        eventually(lambda: "a.safetensors" in (tmp_path / "said").read_text())
    (tmp_path / "open").touch()
    shown = run_on_terminal([*SUITE, *flags], tmp_path)
    assert shown.count("(kept)") == 1
    assert " agents/s" in shown
    assert [one["error"] for one in agents(tmp_path)] == [None, None]


def test_ctrl_c_cancels_the_jobs_on_a_service(tmp_path, cluster):
    cluster.add_scheduler()  # With no evaluator, the jobs wait.
    for skill in range(10):
        save(tmp_path / f"logs/{skill}.safetensors", skill / 10)
    fleet = cluster.connect()
    with started(tmp_path, "--connect", cluster.address) as process:
        eventually(lambda: len(fleet.jobs()) == FEWEST_AT_ONCE)
        # A job is listed a moment before its client hears its id.
        eventually(lambda: (tmp_path / "said").read_text().count("job ") == FEWEST_AT_ONCE)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert [job.state for job in fleet.jobs()] == ["cancelled"] * FEWEST_AT_ONCE


def test_a_module_registers_the_wrapper_that_a_run_of_the_zoo_names(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import evalfleet, gymnasium\n"
        "@evalfleet.register_wrapper('mine.Short')\n"
        "def short(env):\n"
        "    return gymnasium.wrappers.TimeLimit(env, 3)\n"
    )
    save_normalised_ppo(run_folder := tmp_path / "logs/ppo/CartPole-v1_1")
    (run_folder / "CartPole-v1").mkdir()
    (run_folder / "CartPole-v1/config.yml").write_text("env_wrapper: mine.Short")
    run([*SUITE, "--env-module", "mine"], tmp_path)
    (agent,) = agents(tmp_path)
    assert (agent["task"], agent["summary"]["mean"]) == ('CartPole-v1 wrappers=["mine.Short"]', 3)


def test_it_needs_neither_pandas_nor_torch(tmp_path):
    save(tmp_path / "logs/a.safetensors")
    source = f"""
        import sys
        sys.modules.update(pandas=None, torch=None)
        from evalfleet.cli import main
        main({SUITE[3:]!r})
    """
    assert "Saved" in run(script(tmp_path, source), tmp_path).stdout
