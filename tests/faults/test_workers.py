"""A worker that crashes, hangs or grows is replaced, under `local()` and in the service."""

import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest

import evalfleet as ef
from tests.support.cluster import HAZARDS, clean_environment
from tests.support.stage import HALF, LINEAR, STAGED, assert_serves, is_gone, paced, scores
from tests.support.waiting import eventually

SEEDS = range(5, 25)


def only_failure(job):
    """The cause of seed 13's failure, once all its neighbours are seen to be right."""
    with pytest.raises(ef.EvaluationError, match="seed 13") as raised:
        job.result(240)
    result = raised.value.result
    expected = np.array(scores(SEEDS))
    expected[0, SEEDS.index(13)] = np.nan
    np.testing.assert_array_equal(result.returns, expected)
    (failure,) = result.failures
    return failure.cause


@pytest.mark.parametrize(
    ("harm", "cause"),
    [("segfault", "SIGSEGV"), ("exit", "status 7"), ("bloat", "memory budget")],
)
def test_the_episode_that_ends_its_worker_fails_alone_after_three_tries(fleet, stage, harm, cause):
    job = stage.submit(fleet, "Cursed", SEEDS, {"harm": harm})
    assert cause in only_failure(job)
    assert stage.seeds().count(13) == 3


def test_a_step_that_never_returns_is_killed_at_the_episode_timeout(fleet, stage):
    job = stage.submit(fleet, "Cursed", SEEDS, {"harm": "hang"}, episode_timeout=2)
    assert "episode_timeout=2" in only_failure(job)
    assert stage.seeds().count(13) == 1
    assert is_gone(stage.workers()[stage.seeds().index(13)])
    assert_serves(fleet)


def test_a_leaking_worker_is_recycled_and_nothing_is_lost(fleet, stage):
    job = stage.submit(fleet, "Leaky", range(500), {"seconds": 0.005})
    assert job.result(280).returns.tolist() == scores(range(500))
    hoards = map(int, (stage.folder / "hoards").read_text().split())
    assert max(hoards) < 750 * 10**6  # It is weighed only now and then. Unchecked: 2,500 MB.


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_an_episode_runs_again_when_its_worker_is_struck_from_outside(fleet, stage, how):
    job = stage.submit(fleet)
    os.kill(first := stage.wait_for_start(), how)
    assert stage.wait_for_start(2) != first
    stage.open()
    assert job.result(120).returns.tolist() == scores([1])
    assert is_gone(first)


def test_an_environment_that_crashes_while_it_is_built_makes_the_job_invalid(fleet):
    with pytest.raises(ef.InvalidJobError, match=r"could not be built.*SIGSEGV"):
        fleet.evaluate("hazard/Stillborn-v0", LINEAR, HALF, episodes=1)
    assert_serves(fleet)


@pytest.mark.skipif(sys.platform != "linux", reason="threads are counted in /proc")
def test_a_worker_computes_on_one_thread(fleet):
    assert fleet.evaluate("hazard/Threads-v0", LINEAR, HALF).fitness.tolist() == [1]


def test_a_hang_with_no_episode_timeout_fails_at_the_stall_timeout(start_fleet, stage):
    with start_fleet(stall_timeout=1) as fleet:
        job = stage.submit(fleet, "Cursed", [13], {"harm": "hang"}, failure_fitness=-1)
        result = job.result(240)
    assert result.fitness.tolist() == [-1]
    assert "hung" in result.failures[0].cause


@pytest.mark.timeout(600)
def test_a_worker_is_replaced_fifty_times_beside_a_live_channel(cluster):
    cluster.add_scheduler()
    evaluator = cluster.add_evaluator()
    fleet, parent = cluster.connect(), psutil.Process(evaluator.popen.pid)
    assert_serves(fleet)
    descriptors = parent.num_fds()
    for seed in range(50):
        (worker,) = evaluator.children()
        worker.kill()
        assert paced(fleet, [seed]).result(120).returns.tolist() == scores([seed])
    assert parent.num_fds() <= descriptors + 8  # It may have opened more connections to Redis.


def test_a_hung_and_frozen_worker_dies_with_its_evaluator(cluster, stage):
    cluster.add_scheduler(*STAGED)
    evaluator = cluster.add_evaluator(workers=2)
    workers = [child.pid for child in evaluator.children()]
    stage.submit(cluster.connect(), "Cursed", [13], {"harm": "hang"})
    os.kill(stage.wait_for_start(), signal.SIGSTOP)
    evaluator.kill()
    assert len(workers) == 2
    eventually(lambda: all(map(is_gone, workers)))


def test_a_hung_worker_dies_with_the_script_that_started_it(stage):
    kwargs = {"harm": "hang", "stage": str(stage.folder)}
    script = (
        f"import evalfleet as ef; ef.local(1, [{HAZARDS!r}])"
        f".evaluate('hazard/Cursed-v0', ef.MLP(), [0, 0], seeds=[13], env_kwargs={kwargs})"
    )
    with subprocess.Popen([sys.executable, "-c", script], env=clean_environment()) as parent:
        try:
            worker = stage.wait_for_start()
        finally:
            parent.kill()
    eventually(lambda: is_gone(worker))
