import json
import re
from datetime import datetime

import pytest
from click.testing import CliRunner

import evalfleet as ef
from evalfleet.cli import main
from tests.support.cluster import evalfleet_command, free_port
from tests.support.populations import LINEAR
from tests.support.scripts import run_on_terminal
from tests.support.waiting import eventually


def invoke(*arguments, status=0, **variables):
    done = CliRunner().invoke(main, arguments, env=variables, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done.output


@pytest.fixture
def cli(service):
    return lambda *arguments, **more: invoke(*arguments, "--connect", service.address, **more)


@pytest.fixture
def long_job(service_fleet):
    job = service_fleet.submit("test/Slow-v0", LINEAR, [0, 0], episodes=10**6)
    eventually(lambda: job.status().episodes_done)
    yield job
    job.cancel()


def test_jobs_lists_each_with_its_progress_and_why_it_is_invalid(cli, service_fleet, long_job):
    bad = service_fleet.submit("Hopper-v2", LINEAR, [0])
    eventually(lambda: bad.status().finished)
    heading, running, invalid = cli("jobs", "--limit", "2").splitlines()
    assert heading.split()[:3] == ["ID", "STATE", "ENV"]
    assert re.match(rf"{long_job.id} +running +test/Slow-v0 +cpu +\d+/1000000 +0 ", running)
    assert re.match(rf"{bad.id} +invalid .*Hopper-v5", invalid)

    first, second = json.loads(cli("jobs", "--limit", "2", "--json"))
    assert (first["id"], first["episodes_total"], second["state"]) == (
        long_job.id,
        10**6,
        "invalid",
    )
    assert datetime.fromisoformat(first["create_time"]) == long_job.status().create_time


def test_cancel_stops_a_job_and_may_be_repeated(cli, long_job):
    assert cli("cancel", long_job.id) == f"Job {long_job.id} is cancelled.\n"
    with pytest.raises(ef.JobCancelledError):
        long_job.result(timeout=60)
    assert json.loads(cli("cancel", long_job.id, "--json"))["state"] == "cancelled"


def test_cancel_says_when_there_was_nothing_to_stop(cli, service_fleet):
    job = service_fleet.submit("test/SeedEcho-v0", LINEAR, [0, 0])
    job.result()
    assert "had ended: done" in cli("cancel", job.id)
    assert "there is no job 'nothing'" in cli("cancel", "nothing", status=1)


def test_status_shows_evaluators_and_backlog(cli, long_job):
    status = json.loads(cli("status", "--json"))
    (evaluator,), (pool,) = status["evaluators"], status["pools"]
    assert (evaluator["workers"], pool["name"], pool["jobs"]) == (2, "cpu", 1)
    assert 0 < pool["episodes"] < 10**6
    table = cli("status")
    assert re.search(rf"^{evaluator['id']} +cpu +2 ", table, re.MULTILINE)
    assert re.search(r"^cpu +2 +1 +\d{6} ", table, re.MULTILINE)


def test_an_empty_service_says_so(cluster):
    address = cluster.add_scheduler().address
    assert invoke("jobs", "--connect", address) == "No jobs.\n"
    assert json.loads(invoke("jobs", "--connect", address, "--json")) == []
    assert "No live evaluators." in invoke("status", "--connect", address)


def test_a_variable_stands_in_for_a_flag_and_a_flag_overrides_it(cli, service):
    nowhere = f"127.0.0.1:{free_port()}"
    assert "EVALUATOR" in invoke("status", EVALFLEET_CONNECT=service.address)
    assert "EVALUATOR" in cli("status", EVALFLEET_CONNECT=nowhere)
    assert f"no scheduler at {nowhere}" in invoke("status", status=1, EVALFLEET_CONNECT=nowhere)


@pytest.mark.parametrize("command", ["up", "scheduler", "evaluator"])
def test_every_service_flag_has_a_variable_and_servers_default_to_loopback(command):
    for flag in main.commands[command].params:
        assert flag.envvar == f"EVALFLEET_{flag.name.upper()}"
        if flag.name == "listen":
            assert flag.default.startswith("127.0.0.1:")


@pytest.mark.parametrize("command", ["demo", "up", "evaluator"])
@pytest.mark.parametrize("count", ["0", "-1", "1.5", "many", "100000"])
def test_a_senseless_worker_count_is_an_error(command, count):
    more = ["--redis", "unix:///nowhere"] if command == "evaluator" else []
    assert "'--workers'" in invoke(command, *more, "--workers", count, status=2)
    assert "EVALFLEET_WORKERS" in invoke(command, *more, status=2, EVALFLEET_WORKERS=count)


def test_the_demo_evolves_a_controller_and_shows_its_progress_and_speed(tmp_path):
    shown = run_on_terminal(evalfleet_command("demo"), tmp_path)
    assert re.search(r"Pendulum-v1: 100%", shown)
    best, at_first = re.search(r"Best fitness: (\S+) .*from (\S+)\)", shown).groups()
    assert float(at_first) < -1000 < -250 < float(best) < 0
    assert re.search(r"[1-9][\d,]* steps a second", shown)
