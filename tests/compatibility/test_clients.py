"""Clients and schedulers of the first release wait for jobs with those of this one."""

import subprocess
import sys

import psutil
import pytest

import evalfleet as ef
from tests.compatibility import released
from tests.faults.test_metrics import total, watched
from tests.support.cluster import clean_environment
from tests.support.stage import paced, scores
from tests.support.waiting import eventually

JOBS = 400
PROGRAM = """
import logging, sys
import evalfleet as ef
assert ef.__file__.startswith(sys.argv[2])
logging.disable()
fleet, work = ef.connect(sys.argv[1]), ("hazard/Paced-v0", ef.MLP(), [0, 0.5])
jobs = []
for seed in range({jobs}):
    jobs.append(fleet.submit(*work, seeds=[seed]))
    jobs[-1].add_done_callback(lambda _: None)
try:
    jobs[0].result(timeout=0.3)
except ef.ResultTimeoutError:
    print("waiting", flush=True)
print(sum(job.result().fitness[0] for job in ef.as_completed(jobs)))
print(fleet.evaluate(*work, seeds=[7]).fitness[0])
"""


@pytest.fixture(scope="module")
def first_release(tmp_path_factory):
    return released.unpack(tmp_path_factory.mktemp("first-release"))


def test_an_old_client_waits_for_hundreds_of_jobs_at_no_cost_in_threads(cluster, first_release):
    scheduler, scrape = watched(cluster.add_scheduler)
    process = psutil.Process(scheduler.popen.pid)
    before = process.num_threads()
    command = [sys.executable, "-c", PROGRAM.format(jobs=JOBS), cluster.address, first_release]
    variables = clean_environment(**released.variables(first_release))
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as client:
        try:
            assert client.stdout.readline() == "waiting\n"
            eventually(lambda: total(scrape(), "waiting_calls") == JOBS)
            assert process.num_threads() < before + JOBS / 4
            cluster.add_evaluator()
            assert client.stdout.read().split() == [str(sum(scores(range(JOBS))[0])), "7.5"]
        finally:
            client.kill()


def test_a_client_follows_and_recovers_its_jobs_on_an_old_scheduler(cluster, first_release):
    variables = released.variables(first_release)
    cluster.add_scheduler(variables=variables)
    fleet = cluster.connect()
    jobs = [paced(fleet, [seed]) for seed in range(20)]
    with pytest.raises(ef.ResultTimeoutError):
        next(ef.as_completed(jobs, 0.2))
    cluster.redis_client().flushall()
    cluster.add_evaluator(variables=variables)
    found = sorted(job.result(0).fitness[0] for job in ef.as_completed(jobs, 120))
    assert found == scores(range(20))[0]
