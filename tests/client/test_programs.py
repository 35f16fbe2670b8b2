"""The client as whole programs meet it: imports, signals, terminals and exits."""

import os
import re
import signal
import subprocess
import sys

import psutil
import pytest

import evalfleet as ef
from evalfleet.workers import quota
from tests.support.cluster import ENVS, clean_environment
from tests.support.populations import LINEAR
from tests.support.scripts import opening, run, run_on_terminal, script
from tests.support.waiting import eventually, is_gone

both_back_ends = pytest.mark.parametrize("kind", ["local", "service"])


@pytest.mark.parametrize(("kind", "unwanted"), [("local", {"grpc"}), ("service", set())])
def test_the_client_loads_no_heavy_library(kind, unwanted, request, tmp_path):
    source = f"""
        import sys
        import evalfleet as ef
        print(*sys.modules)
        with {opening(kind, request)} as fleet:
            fleet.evaluate("test/SeedEcho-v0", ef.MLP(), [0, 0])
        print(*sys.modules)
    """
    on_import, after_a_job = run(script(tmp_path, source), tmp_path).stdout.splitlines()
    heavy = {"torch", "numba", "gymnasium", "redis", "mujoco", "scipy"}
    assert "evalfleet" in on_import.split()
    assert not (heavy | {"grpc"}) & set(on_import.split())
    assert not (heavy | unwanted) & set(after_a_job.split())


@pytest.mark.parametrize("as_file", [True, False], ids=["script", "no file, as in a notebook"])
def test_a_program_needs_no_main_guard_and_need_not_close_its_fleet(tmp_path, as_file):
    source = f"""
import evalfleet as ef
print("top")
fleet = ef.local(workers=1, env_modules=[{ENVS!r}])
print(int(fleet.evaluate("test/Pid-v0", ef.MLP(), [0, 0]).fitness[0]))
"""
    done = run(script(tmp_path, source) if as_file else [sys.executable, "-c", source], tmp_path)
    top, worker = done.stdout.split()
    assert (top, done.stderr) == ("top", "")
    eventually(lambda: is_gone(int(worker)))


def test_with_no_workers_episodes_run_in_this_process(inline_fleet):
    assert inline_fleet.evaluate("test/Pid-v0", LINEAR, [0, 0]).fitness[0] == os.getpid()


def test_with_no_workers_a_breakpoint_in_an_environment_works(tmp_path):
    source = """
        import evalfleet as ef
        from tests.support.envs import Toy, registered

        @registered
        class Mine(Toy):
            def reward(self, action):
                breakpoint()
                return 1.0

        with ef.local(workers=0) as fleet:
            print(fleet.evaluate("test/Mine-v0", ef.MLP(), [0, 0], seeds=[21]).fitness)
    """
    shown = subprocess.check_output(
        script(tmp_path, source), input="p self.seed * 2\nc\n", text=True, env=clean_environment()
    )
    assert "(Pdb) 42" in shown
    assert "[1.]" in shown


def test_the_default_fleet_fits_the_cpu_quota_and_closing_it_ends_its_workers():
    before = set(psutil.Process().children())
    with ef.local(env_modules=[ENVS]) as fleet:
        job = fleet.submit("test/Slow-v0", LINEAR, [0, 0], episodes=10**6)
        workers = set(psutil.Process().children()) - before
        assert len(workers) == fleet.status().evaluators[0].workers == quota.cores()
    assert not any(worker.is_running() for worker in workers)
    with pytest.raises(ef.EvalfleetError, match="the fleet is closed"):
        job.result()


@both_back_ends
def test_ctrl_c_cancels_the_job_and_leaves_the_fleet_usable(kind, request, tmp_path):
    source = f"""
        import signal, sys
        import evalfleet as ef
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A test runner may ignore it.
        with {opening(kind, request)} as fleet:
            try:
                fleet.evaluate("test/Slow-v0", ef.MLP(), [0, 0], episodes=10**6, progress=True)
            except KeyboardInterrupt:
                print(fleet.jobs()[0].state, fleet.jobs()[0].episodes_total)
            print(fleet.evaluate("test/ActionEcho-v0", ef.MLP(), [0, 2]).fitness[0])
    """
    bar = tmp_path / "stderr"
    with bar.open("w") as stderr:
        process = subprocess.Popen(
            script(tmp_path, source),
            env=clean_environment(),
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
        )
    request.addfinalizer(process.kill)
    eventually(lambda: re.search(r"\| [1-9]\S*/1\.00M", bar.read_text()), timeout=120)
    os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
    assert process.communicate(timeout=120)[0].split() == [b"cancelled", b"1000000", b"2.0"]
    assert "Traceback" not in bar.read_text()


@both_back_ends
def test_long_work_shows_a_bar_on_a_terminal_unless_told_not_to(kind, request, tmp_path):
    source = f"""
        import evalfleet as ef
        with {opening(kind, request)} as fleet:
            for progress in (None, False):
                print("NEXT", flush=True)
                fleet.evaluate("test/Slow-v0", ef.MLP(), [0, 0], episodes=200, progress=progress)
    """
    _, by_default, told_not_to = run_on_terminal(script(tmp_path, source), tmp_path).split("NEXT")
    assert re.search(r"test/Slow-v0: +\d+%.*\d+/200", by_default)
    assert not told_not_to.strip()


def test_long_work_is_silent_off_a_terminal(fleet, capsys):
    fleet.evaluate("test/Slow-v0", LINEAR, [0, 0], episodes=150)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("module", "env", "extra"),
    [("mujoco", "Hopper-v5", "mujoco"), ("Box2D", "LunarLander-v3", "box2d")],
)
def test_a_missing_extra_gives_the_command_that_installs_it(tmp_path, module, env, extra):
    source = f"""
        import sys
        import evalfleet as ef
        sys.modules[{module!r}] = None
        ef.local(workers=0).num_params({env!r}, ef.MLP())
    """
    last_line = run(script(tmp_path, source), tmp_path, status=1).stderr.splitlines()[-1]
    assert re.search(rf"InvalidJobError: .*pip install .*\[{extra}\]", last_line)
