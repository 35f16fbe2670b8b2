import contextlib
import re
import signal
import socket
import sys
from pathlib import Path

import psutil
import pytest

import evalfleet as ef
from evalfleet.cli.up import redis_program
from tests.support.cluster import ENVS, Process, evalfleet_command, free_port
from tests.support.populations import LINEAR
from tests.support.scripts import run
from tests.support.waiting import eventually, is_gone


@contextlib.contextmanager
def up(folder, *flags, **variables):
    """The running command, its address and its descendants."""
    command = evalfleet_command("up", *flags)
    process = Process(command, folder / "up.log", "ctrl-c stops it", variables=variables)
    try:
        process.start()
        address = re.search(r'connect\("(.+)"\)', process.log.read_text())[1]
        yield process, address, psutil.Process(process.popen.pid).children(recursive=True)
    finally:
        process.terminate()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_up_serves_jobs_and_a_signal_stops_everything_cleanly(tmp_path, stop):
    listen = f"127.0.0.1:{free_port()}"
    flags = "--listen", listen, "--workers", 1, "--env-module", ENVS
    with up(tmp_path, *flags) as (process, address, family), ef.connect(listen) as fleet:
        assert address == listen
        assert fleet.evaluate("test/ActionEcho-v0", LINEAR, [0, 2]).fitness[0] == 2
        (store,) = (Path(member.cwd()) for member in family if "-server" in member.name())
        job = fleet.submit("test/Slow-v0", LINEAR, [0, 0], episodes=10**6)
        eventually(lambda: job.status().episodes_done)
        process.popen.send_signal(stop)
        assert process.popen.wait(60) == 0
    assert len(family) == 5  # Redis, the two services, a worker, and the shell that guards it
    assert all(is_gone(member.pid) for member in family)
    assert not store.exists()
    assert "Traceback" not in process.log.read_text()


def test_up_reads_variables_finds_a_module_in_its_folder_and_takes_its_children_along(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import gymnasium\ngymnasium.register('Mine-v0', 'tests.support.envs:ActionEcho')"
    )
    variables = {
        "EVALFLEET_LISTEN": "127.0.0.1:0",
        "EVALFLEET_WORKERS": "3",
        "EVALFLEET_ENV_MODULE": f"{ENVS},mine",
        "TMPDIR": str(tmp_path.parent),
    }
    with up(tmp_path, **variables) as (process, address, family), ef.connect(address) as fleet:
        assert fleet.status().evaluators[0].workers == 3
        assert fleet.evaluate("Mine-v0", LINEAR, [0, 2]).fitness[0] == 2
        process.kill()
        eventually(lambda: all(is_gone(member.pid) for member in family))


def test_up_refuses_a_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        done = run(evalfleet_command("up", "--listen", listen), tmp_path, status=1)
    assert f"cannot listen on {listen}" in done.stderr


def test_up_ends_and_says_why_if_a_module_cannot_be_imported(tmp_path):
    flags = "--listen", "127.0.0.1:0", "--workers", 1, "--env-module", "no_such_module"
    done = run(evalfleet_command("up", *flags), tmp_path, status=1)
    assert "'no_such_module' could not be imported" in done.stderr
    assert "Traceback" not in done.stderr


def test_up_says_how_to_install_redis(tmp_path):
    source = f"import sys, evalfleet.cli; sys.prefix = {str(tmp_path)!r}; evalfleet.cli.main()"
    command = [sys.executable, "-c", source, "up", "--listen", "127.0.0.1:0"]
    assert "install redis" in run(command, tmp_path, status=1, PATH=str(tmp_path)).stderr


def test_redis_is_found_in_pythons_own_environment(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/redis-server").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert redis_program() == str(tmp_path / "bin/redis-server")
