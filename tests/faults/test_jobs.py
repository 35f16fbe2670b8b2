"""Deadlines, priorities, cancelling and fairness, on one worker of each back end."""

import pytest

import evalfleet as ef
from tests.support.stage import Stage, assert_serves, is_gone, paced, scores
from tests.support.waiting import eventually


def test_cancelling_stops_a_running_episode_and_keeps_its_worker(fleet, stage):
    job = stage.submit(fleet, seeds=range(100))
    worker = stage.wait_for_start()
    assert job.cancel()
    with pytest.raises(ef.JobCancelledError):
        job.result(60)
    assert_serves(fleet)  # The gate is still shut, and there is no other worker.
    assert not is_gone(worker)


def test_cancelling_kills_a_worker_that_is_stuck_in_a_step(fleet, stage):
    job = stage.submit(fleet, "Cursed", [13], {"harm": "hang"})
    worker = stage.wait_for_start()
    assert job.cancel()
    eventually(lambda: is_gone(worker))
    assert_serves(fleet)
    assert stage.seeds() == [13]


def test_cancelling_a_finished_job_leaves_its_result(fleet):
    job = paced(fleet)
    eventually(lambda: job.status().finished)
    assert not job.cancel()
    assert job.result(60).returns.tolist() == scores([1])


def test_a_deadline_stops_running_work(fleet, stage):
    with pytest.raises(ef.DeadlineExceededError, match="0 of 1 episodes"):
        stage.submit(fleet, deadline=1).result(60)
    assert_serves(fleet)


def test_a_deadline_stops_a_job_that_nobody_watches(fleet, stage):
    job = stage.submit(fleet, deadline=1)
    assert_serves(fleet, priority="low")
    assert job.status().state == "overdue"


def test_a_job_that_meets_its_deadline_has_its_result(fleet):
    assert_serves(fleet, deadline=600)


def test_a_wait_that_times_out_leaves_the_job_running(fleet, stage):
    job = stage.submit(fleet)
    with pytest.raises(ef.ResultTimeoutError):
        job.result(0.2)
    stage.open()
    assert job.result(60).returns.tolist() == scores([1])


def test_waiting_jobs_start_in_order_of_priority_and_then_of_arrival(fleet, stage, tmp_path):
    blocker = Stage(tmp_path / "blocker")
    blocker.submit(fleet)
    blocker.wait_for_start()
    ranks = {5: "low", 3: "normal", 1: "high", 6: "low", 4: "normal", 2: "high"}
    jobs = [stage.submit(fleet, "Paced", [seed], priority=rank) for seed, rank in ranks.items()]
    blocker.open()
    for job in jobs:
        job.result(60)
    assert stage.seeds() == [1, 2, 3, 4, 5, 6]


def test_a_small_job_is_not_stuck_behind_a_huge_one(fleet):
    huge = paced(fleet, range(200_000), seconds=0.02)  # More than an hour
    eventually(lambda: huge.status().episodes_done > 50)
    assert_serves(fleet)
    (pool,) = fleet.status().pools
    assert pool.tasks_waiting + pool.tasks_running < 10
    assert huge.cancel()
