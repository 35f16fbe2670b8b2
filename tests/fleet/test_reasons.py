"""A job's status, `evalfleet jobs JOB_ID` and the log say why it waits or has failed."""

import json
import subprocess

import pytest

import evalfleet as ef
from tests.faults.test_metrics import total, watched
from tests.support.cluster import HAZARDS, Cluster, clean_environment, evalfleet_command
from tests.support.stage import STAGED, paced
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("reasons")) as cluster:
        _, cluster.scrape = watched(cluster.add_scheduler, *STAGED)
        cluster.add_evaluator()
        yield cluster


@pytest.fixture(scope="module", params=["local", "service"])
def fleet(request):
    if request.param == "service":
        yield request.getfixturevalue("service").connect()
        return
    with ef.local(1, [HAZARDS]) as fleet:
        yield fleet


def jobs_command(service, *arguments):
    command = evalfleet_command("jobs", *arguments, "--connect", service.address)
    return subprocess.run(command, env=clean_environment(), text=True, capture_output=True)


def logged(service, message, job):
    events = service.schedulers[0].logged(message)
    return [event["reason"] for event in events if event["job"] == job.id]


def test_one_job_hangs_in_a_step_and_another_waits_behind_it(fleet, stage, request):
    hung = stage.submit(fleet, "Cursed", [13], {"harm": "hang"}, priority="high")
    starved = paced(fleet, priority="low")
    eventually(lambda: "in one step of the episode with seed 13" in hung.status().message)
    assert starved.status().message == "waiting behind more urgent work"
    if request.node.callspec.params["fleet"] == "service":
        service, equal = request.getfixturevalue("service"), paced(fleet, priority="high")
        eventually(lambda: equal.status().message == "waiting behind other jobs in pool 'cpu'")
        assert total(service.scrape(), "stalled_tasks") == 1
        assert "seed 13" in eventually(lambda: logged(service, "job waits", hung))[-1]
        assert logged(service, "job waits", starved) == ["waiting behind more urgent work"]
    hung.cancel()
    starved.result(120)
    assert not starved.status().message


def test_a_job_with_failed_episodes_gives_a_cause(fleet, stage):
    job = stage.submit(fleet, "Cursed", [12, 13], {"harm": "raise"}, failure_fitness=0)
    job.result(120)
    assert job.status().message.startswith("1 episode failed: ZeroDivisionError")


def test_the_command_and_the_log_point_out_a_misspelt_pool(service):
    job = paced(service.connect(), pool="cpus")
    why = "waiting: no live evaluator serves pool 'cpus'. Did you mean 'cpu'?"
    assert f"Why          {why}\n" in jobs_command(service, job.id).stdout
    assert eventually(lambda: logged(service, "job waits", job)) == [why]
    job.cancel()


def test_the_command_and_the_log_say_why_a_job_failed(service):
    job = service.connect().submit("Absent-v0", ef.MLP(), [0, 0])
    eventually(job.done)
    shown = json.loads(jobs_command(service, job.id, "--json").stdout)
    assert (shown["state"], shown["message"][:16]) == ("invalid", "env: 'Absent-v0'")
    assert eventually(lambda: logged(service, "job finished", job)) == [shown["message"]]
    absent = jobs_command(service, "0123")
    assert absent.returncode
    assert "there is no job '0123'" in absent.stderr
