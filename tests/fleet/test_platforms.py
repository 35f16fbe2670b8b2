"""What a simulator leaves behind, what a worker inherits, and how Redis reads numbers."""

import os
import re
import shutil
import signal
import subprocess

import numpy as np
import psutil
import pytest

import evalfleet as ef
from evalfleet.evaluator.evaluator import credentials
from evalfleet.spec import weights
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.options import JobSpec
from evalfleet.spec.report import Outcomes, Report
from evalfleet.store import Store, keys
from tests.support.cluster import HAZARDS
from tests.support.stage import LINEAR, STAGED
from tests.support.waiting import eventually, is_gone

AS_INIT = ["unshare", "--user", "--map-root-user", "--pid", "--mount-proc", "--kill-child"]


def start_helpers(fleet, stage):
    stage.submit(fleet, "Parental").result(120)
    helpers = [int(word) for word in (stage.folder / "helpers").read_text().split()]
    assert len(helpers) >= 3
    return helpers


@pytest.mark.parametrize("ending", ["close", "crash"])
def test_a_simulators_processes_end_with_its_worker(stage, ending):
    with ef.local(1, [HAZARDS]) as fleet:
        helpers = start_helpers(fleet, stage)
        assert not any(map(is_gone, helpers))
        if ending == "crash":
            os.kill(stage.workers()[0], signal.SIGKILL)
        else:
            fleet.close()
        eventually(lambda: all(map(is_gone, helpers)))


def test_they_end_when_the_evaluator_is_killed_and_no_secret_reaches_them(cluster, stage):
    names = "REDIS_PASSWORD", "REDISCLI_AUTH", "EVALFLEET_CLIENT_TOKEN"
    cluster.add_scheduler(*STAGED)
    evaluator = cluster.add_evaluator(
        variables=dict.fromkeys(names, "s3cret") | {"AWS_PROFILE": "yes"}
    )
    helpers = start_helpers(cluster.connect(), stage)
    inherited = psutil.Process(stage.workers()[0]).environ()
    assert inherited["AWS_PROFILE"] == "yes"
    assert "s3cret" not in inherited.values()
    evaluator.kill()
    eventually(lambda: all(map(is_gone, helpers)))


def test_storage_credentials_are_withheld_only_if_they_open_the_blobs():
    assert re.search(credentials("s3://bucket"), "AWS_SECRET_ACCESS_KEY")
    assert not re.search(credentials("/shared/folder"), "AWS_SECRET_ACCESS_KEY")


def test_an_evaluator_that_is_process_1_leaves_no_zombie(cluster, stage):
    if not shutil.which("unshare") or subprocess.run([*AS_INIT, "true"]).returncode:
        pytest.skip("this system gives no namespace of process ids")
    cluster.add_scheduler(*STAGED)
    evaluator = cluster.add_evaluator(wait=False)
    evaluator.command[:0] = AS_INIT
    (init,) = evaluator.restart().children()
    (worker,) = init.children()
    start_helpers(cluster.connect(), stage)
    worker.kill()
    eventually(lambda: not init.children())


def test_no_script_hands_redis_a_number_with_an_exponent(cluster):
    """It can fail only on Redis 7.2, which would write 1e+8."""
    store, matrix = Store(cluster.redis_url), np.zeros((1, 2), np.float32)
    spec = JobSpec(env="Any-v0", policy=LINEAR, steps=10**8, deadline=10**5)
    job = AcceptedJob("a", spec, weights.name(matrix))
    store.jobs.submit(job, matrix, [range(1)], retention=10**5)
    stored = cluster.redis_client().hmget(keys.job("a"), "budget", "deadline", "retention")
    assert stored == [b"100000000"] * 3
    outcomes = Outcomes(np.zeros(1), np.array([10**8], np.int32), np.zeros(1, bool))
    done = store.jobs.commit(job, store.queue.claim("one", ["cpu"]), Report(outcomes, "gymnasium"))
    assert (done.status.state, done.status.steps) == ("done", 10**8)
