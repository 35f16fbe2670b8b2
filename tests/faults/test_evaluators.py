"""An evaluator that is killed, frozen, cut off or told to stop costs time, and nothing else."""

import time

import numpy as np
import pytest

import evalfleet as ef
from tests.support import stock
from tests.support.relay import Relay
from tests.support.stage import (
    HALF,
    LINEAR,
    PACED,
    SHORT_LEASE,
    STAGED,
    assert_serves,
    is_gone,
    paced,
    scores,
)
from tests.support.waiting import eventually

NO_LEASE = (*STAGED, "--lease", 3600)  # A task that moves was handed back.


def assert_counted_once(job, seeds=(1,)):
    assert job.result(120).returns.tolist() == scores(seeds)
    assert job.status().episodes_done == len(seeds)


def test_another_evaluator_finishes_the_task_of_a_killed_one(cluster, stage):
    scheduler = cluster.add_scheduler(*SHORT_LEASE)
    first = cluster.add_evaluator()
    job = stage.submit(cluster.connect(), seeds=range(20))
    stage.wait_for_start()
    first.kill()
    stage.open()
    cluster.add_evaluator()
    assert_counted_once(job, range(20))
    assert {event["job"] for event in scheduler.logged("a lease ran out")} == {job.id}


def test_a_healthy_task_that_lasts_three_leases_runs_once(cluster, stage):
    scheduler = cluster.add_scheduler(*STAGED, "--lease", 3)
    cluster.add_evaluator(workers=2)
    job = stage.submit(cluster.connect())
    stage.wait_for_start()
    with pytest.raises(ef.ResultTimeoutError):
        job.result(9.5)
    stage.open()
    assert_counted_once(job)
    assert stage.seeds() == [1]
    assert not scheduler.logged("a lease ran out")


def test_a_frozen_evaluator_loses_its_task_and_goes_back_to_work_when_it_thaws(cluster, stage):
    cluster.add_scheduler(*SHORT_LEASE)
    first, fleet = cluster.add_evaluator(), cluster.connect()
    job = stage.submit(fleet)
    stage.wait_for_start()
    first.freeze()
    second = cluster.add_evaluator()
    stage.wait_for_start(2)
    stage.open()
    assert_counted_once(job)
    second.terminate()
    first.thaw()
    assert_serves(fleet)
    assert fleet.job(job.id).status() == job.status()


@pytest.mark.parametrize("lost", ["redis", "scheduler"])
def test_an_evaluator_that_is_cut_off_loses_its_task_and_returns_with_the_network(
    cluster, stage, lost
):
    scheduler = cluster.add_scheduler(*SHORT_LEASE)
    targets = {"redis": f"127.0.0.1:{cluster.redis_port}", "scheduler": scheduler.address}
    with Relay(targets[lost]) as network:
        scheme = "redis://" if lost == "redis" else ""
        cluster.add_evaluator(f"--{lost}", scheme + network.address)
        fleet = cluster.connect()
        job = stage.submit(fleet)
        stage.wait_for_start()
        network.cut()
        if lost == "scheduler":
            stage.open()  # It finds out when it tries to report.
        second = cluster.add_evaluator()
        assert stage.wait_for_start(2) == second.children()[0].pid
        stage.open()
        assert_counted_once(job)
        second.terminate()
        network.heal()
        assert_serves(fleet)


def test_on_sigterm_an_evaluator_finishes_its_task_and_claims_no_other(cluster, stage):
    cluster.add_scheduler(*NO_LEASE)
    evaluator, fleet = cluster.add_evaluator("--grace", 200), cluster.connect()
    job = stage.submit(fleet)
    worker = stage.wait_for_start()
    evaluator.popen.terminate()
    later = paced(fleet)
    with pytest.raises(ef.ResultTimeoutError):
        job.result(2)
    stage.open()
    assert evaluator.popen.wait(60) == 0
    assert_counted_once(job)
    assert later.status().state == "queued"
    assert not fleet.status().evaluators
    assert is_gone(worker)


def test_on_sigterm_an_evaluator_hands_back_what_outlasts_the_grace_period(cluster, stage):
    cluster.add_scheduler(*NO_LEASE)
    evaluator, fleet = cluster.add_evaluator("--grace", 0.5, workers=2), cluster.connect()
    job = stage.submit(fleet)
    hung = stage.submit(fleet, "Cursed", [13], {"harm": "hang"})
    stage.wait_for_start(2)
    assert evaluator.terminate() == 0
    (pool,) = fleet.status().pools
    assert (pool.tasks_waiting, pool.tasks_running) == (2, 0)
    hung.cancel()
    stage.open()
    cluster.add_evaluator()
    assert_counted_once(job)


def test_on_sigterm_an_evaluator_ends_even_if_nothing_answers_it(cluster, stage):
    scheduler = cluster.add_scheduler(*NO_LEASE)
    evaluator = cluster.add_evaluator("--grace", 0.5)
    stage.submit(cluster.connect())
    worker = stage.wait_for_start()
    scheduler.freeze()
    cluster.redis.freeze()
    stage.open()
    assert evaluator.terminate(timeout=60) == 0
    assert is_gone(worker)


def test_a_task_that_is_lost_three_times_is_cut_up(cluster):
    with stock.Stock(cluster.add_scheduler("--lease", 1).address) as client:
        fleet = cluster.connect()
        first = paced(fleet)
        while not first.status().finished:  # So that the scheduler knows episodes to be cheap.
            report = stock.report_of(stock.claim(cluster), 0)
            report.report.run_time.FromMicroseconds(1)
            client.reports.ReportTask(report)
    paced(fleet, range(32))
    claims = [stock.claim(cluster) for _ in range(4)]
    assert [(t.losses, len(t.episodes)) for t in claims] == [(0, 32), (1, 32), (2, 32), (3, 2)]


@pytest.mark.timeout(600)
def test_an_episode_that_kills_its_evaluator_spares_the_one_beside_it(cluster, stage):
    cluster.add_scheduler(*STAGED, "--lease", 1)
    fleet = cluster.connect()
    kwargs = {"harm": "evaluator", "seconds": 1.0}
    job = stage.submit(fleet, "Cursed", [12, 13], kwargs, failure_fitness=-1)
    evaluator = cluster.add_evaluator(workers=2, wait=False)
    while not job.status().finished:
        if evaluator.popen.poll() is not None:
            evaluator.start(wait=False)
        time.sleep(0.05)
    np.testing.assert_array_equal(job.result().returns, [[12.5, np.nan]])
    assert "evaluators were lost 10 times" in job.result().failures[0].cause


def test_a_job_that_no_evaluator_can_serve_says_so_until_one_can(cluster, caplog):
    cluster.add_scheduler()
    cluster.add_evaluator()
    fleet = cluster.connect()
    job = fleet.submit(PACED, LINEAR, HALF, seeds=[1], pool="big")
    assert "no live evaluator serves pool 'big'" in job.status().message
    with pytest.raises(ef.ResultTimeoutError, match="no live evaluator serves pool 'big'"):
        job.result(2)
    assert "no live evaluator" in caplog.text
    big = cluster.add_evaluator("--pool", "big")
    assert_counted_once(job)

    big.kill()
    job = paced(fleet, pool="big")
    eventually(lambda: "no live evaluator" in job.status().message)
