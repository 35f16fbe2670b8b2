"""`evalfleet top` and `evalfleet check`."""

import os
import pty
import select
import signal
import subprocess
from datetime import UTC, datetime

import numpy as np
import pytest
from click.testing import CliRunner
from rich.console import Console

import evalfleet as ef
from evalfleet.cli import check, main
from evalfleet.cli.top_view import Snapshot, view
from evalfleet.spec.status import FleetStatus, JobStatus, PoolStatus
from tests.support.cluster import clean_environment, evalfleet_command
from tests.support.waiting import eventually


def drawn(before, now, jobs=(), **fleet):
    """Two seconds apart, as rows of words."""
    looks = [
        Snapshot(time, FleetStatus(pools=(PoolStatus(name="cpu", **pool),), **fleet), list(jobs))
        for time, pool in ((10.0, before), (12.0, now))
    ]
    console = Console(width=100)
    with console.capture() as capture:
        console.print(view(*looks))
    return [" ".join(line.split()) for line in capture.get().splitlines()]


def test_top_shows_rates_over_the_time_between_two_looks():
    rows = drawn({"episodes_done": 100, "steps": 1000}, {"episodes_done": 300, "steps": 5_001_000})
    assert "cpu 100 2.50M 300 0 0" in rows


def test_top_shows_no_negative_rate_when_totals_start_again():
    assert "cpu 0 0 1 0 0" in drawn({"episodes_done": 9, "steps": 9}, {"episodes_done": 1})


@pytest.mark.parametrize(
    ("pool", "fleet", "warning"),
    [
        ({"jobs": 1}, {}, "Pool cpu has work and no evaluator."),
        ({"jobs": 1, "workers": 1, "wait_seconds": 42}, {}, "short of workers: tasks wait 42 s"),
        ({"episodes_failed": 1}, {}, "Episodes are failing in pool cpu"),
        ({}, {"redis_memory": 81, "redis_memory_limit": 100}, "Redis is nearly full"),
    ],
)
def test_top_names_what_is_wrong(pool, fleet, warning):
    assert warning in drawn({}, pool, **fleet)[1]


def test_top_warns_of_nothing_in_a_busy_healthy_fleet():
    assert drawn({}, {"jobs": 1, "workers": 1, "wait_seconds": 1}, redis_memory=10**9)[1] == ""


def test_top_lists_jobs():
    job = JobStatus(
        id="j1",
        state="running",
        env="CartPole-v1",
        pool="cpu",
        priority="normal",
        create_time=datetime.now(UTC),
        episodes_done=5,
        episodes_total=20_000,
    )
    assert "j1 CartPole-v1 cpu running 5/20.0k 0" in drawn({}, {}, [job])


def test_top_prints_once_into_a_pipe(service):
    shown = CliRunner().invoke(main, ["top", "--connect", service.address, "--interval=0.1"])
    assert shown.exit_code == 0
    assert "Evaluators: 1   Workers: 2" in shown.output


def test_top_follows_a_service_through_an_outage_and_restores_the_terminal(cluster):
    scheduler = cluster.add_scheduler()
    ours, theirs = pty.openpty()
    command = evalfleet_command("top", "--connect", cluster.address, "--interval=0.1")
    variables = clean_environment(TERM="xterm", COLUMNS="120", LINES="40")
    top = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=variables)

    def wait_to_see(text):
        screen = bytearray()

        def seen():
            while select.select([ours], [], [], 0)[0]:
                screen.extend(os.read(ours, 65536))
            return text.encode() in screen

        eventually(seen)

    try:
        wait_to_see("Evaluators: 0")
        scheduler.kill()
        wait_to_see("Trying again")
        scheduler.start()
        cluster.connect().submit("CartPole-v1", ef.MLP(), np.zeros(10))
        wait_to_see("Pool cpu has work and no evaluator")
        top.send_signal(signal.SIGINT)
        wait_to_see("\x1b[?1049l")  # Leaves the alternate screen
        assert top.wait(60) == 130
    finally:
        top.kill()
        top.wait()
        os.close(ours)
        os.close(theirs)


def test_check_passes_on_a_working_service(service):
    shown = CliRunner().invoke(main, ["check", "--connect", service.address])
    assert (shown.exit_code, shown.output[:27]) == (0, "Pool cpu works: fitness 500")


def test_check_fails_on_a_wrong_answer(service, monkeypatch):
    monkeypatch.setattr(check, "WEIGHTS", check.WEIGHTS[::-1])
    shown = CliRunner().invoke(main, ["check", "--connect", service.address])
    assert shown.exit_code == 1
    assert "pool cpu: expected fitness 500" in shown.output


def test_check_fails_on_a_pool_that_nothing_serves(service):
    flags = ["--connect", service.address, "--pool=nobody", "--timeout=1"]
    shown = CliRunner().invoke(main, ["check", *flags])
    assert shown.exit_code == 1
    assert "pool nobody: " in shown.output
    assert "deadline" in shown.output
