"""Redis restarts, freezes, fills up and loses keys."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.store import keys
from tests.support.cluster import ACCOUNTS, DURABLE, Cluster
from tests.support.stage import LINEAR, PACED, SHORT_LEASE, STAGED, assert_serves, paced, scores
from tests.support.waiting import eventually


def test_no_accepted_job_is_lost_when_a_durable_redis_is_killed(tmp_path, stage):
    with Cluster(tmp_path, *DURABLE) as cluster, ThreadPoolExecutor() as threads:
        cluster.add_scheduler(*SHORT_LEASE)
        cluster.add_evaluator()
        fleet = cluster.connect()
        finished = paced(fleet)
        eventually(lambda: finished.status().finished)
        running = threads.submit(stage.submit(fleet, seeds=range(30)).result, 120)
        stage.wait_for_start()
        queued = [paced(fleet, [seed]) for seed in range(10)]
        cluster.redis.kill()
        stage.open()
        cluster.redis.start()
        assert running.result().returns.tolist() == scores(range(30))
        assert finished.result(60).returns.tolist() == scores([1])
        assert [job.result(120).fitness[0] for job in queued] == scores(range(10))[0]


def test_a_waiting_client_is_told_when_redis_comes_back_empty(cluster, stage):
    cluster.add_scheduler(*STAGED)
    cluster.add_evaluator()
    fleet = cluster.connect()
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(cluster.connect().job(stage.submit(fleet).id).result, 120)
        stage.wait_for_start()
        cluster.redis.restart()
        with pytest.raises(ef.JobNotFoundError, match="lost"):
            waiting.result()
    assert_serves(fleet)  # The gate is still shut, so the lost job's episode was stopped.


def test_a_scheduler_is_unhealthy_while_redis_is_frozen_and_the_job_goes_on(cluster, stage):
    scheduler = cluster.add_scheduler(*SHORT_LEASE)
    cluster.add_evaluator()
    job = stage.submit(cluster.connect(), seeds=range(30))
    stage.wait_for_start()
    cluster.redis.freeze()
    stage.open()
    eventually(lambda: not scheduler.is_serving())
    cluster.redis.thaw()
    eventually(scheduler.is_serving)
    assert job.result(120).returns.tolist() == scores(range(30))


def test_services_that_start_before_redis_wait_for_it(cluster):
    cluster.redis.kill()
    services = [cluster.add_scheduler(wait=False), cluster.add_evaluator(wait=False)]
    eventually(lambda: all(service.logged("Waiting for it") for service in services), 120)
    cluster.redis.start()
    for service in services:
        service.wait_until_ready()
    assert_serves(cluster.connect())


def test_a_full_redis_refuses_new_jobs_and_finishes_the_accepted_ones(cluster, stage):
    cluster.add_scheduler(*SHORT_LEASE)
    doomed, fleet, redis = cluster.add_evaluator(), cluster.connect(), cluster.redis_client()
    job = stage.submit(fleet, seeds=range(500))
    stage.wait_for_start()
    redis.config_set("maxmemory", 1)
    for weights in (np.zeros(2), np.zeros((500_000, 2))):  # In the request, and uploaded
        with pytest.raises(ef.FleetFullError, match="Redis is out of memory"):
            fleet.submit(PACED, LINEAR, weights)
    doomed.kill()
    cluster.add_evaluator()
    stage.open()
    assert job.result(120).returns.tolist() == scores(range(500))
    assert [status.id for status in fleet.jobs()] == [job.id]
    redis.config_set("maxmemory", 0)
    assert_serves(fleet)


def test_a_redis_that_cannot_take_writes_is_unavailable_and_not_an_internal_error(cluster):
    cluster.add_scheduler()
    cluster.redis_client().config_set("min-replicas-to-write", 1)
    for weights in (np.zeros(2), np.zeros((500_000, 2))):
        with pytest.raises(ef.UnavailableError, match="NOREPLICAS"):
            cluster.connect(patience=0).submit(PACED, LINEAR, weights)


@pytest.mark.parametrize("policy", ["noeviction", "volatile-lru", "allkeys-lru"])
def test_a_scheduler_warns_at_start_about_an_evicting_policy(tmp_path, policy):
    with Cluster(tmp_path, "--maxmemory", "1gb", "--maxmemory-policy", policy) as cluster:
        warnings = cluster.add_scheduler().logged(f"maxmemory-policy is {policy}")
    assert [event["level"] for event in warnings] == ["warning"] * (policy != "noeviction")


def test_no_client_is_left_waiting_whichever_key_is_evicted(cluster):
    cluster.add_scheduler(*SHORT_LEASE)
    fleet, redis = cluster.connect(), cluster.redis_client()
    victims = {
        "job": lambda status: keys.job(status.id),
        "tasks": lambda status: f"{keys.job(status.id)}:tasks",
        "stream": lambda status: keys.stream(status.pool, status.priority),
        "weights": lambda status: keys.weights(status.weights_digest),
    }
    jobs = {}
    for number, (pool, victim) in enumerate(victims.items()):
        job = fleet.submit(PACED, LINEAR, [number, 0], episodes=5, pool=pool)
        jobs[pool] = cluster.connect().job(job.id)  # The first client would submit it again.
        assert redis.delete(victim(jobs[pool].status()))
    cluster.add_evaluator(*(f"--pool={pool}" for pool in victims))
    for job in jobs.values():
        with pytest.raises((ef.JobNotFoundError, ef.InvalidJobError)):
            job.result(30)
    eventually(lambda: not any(p.tasks_waiting + p.tasks_running for p in fleet.status().pools))


def test_finished_jobs_and_their_weights_expire_and_leave_redis_as_it_was(cluster):
    cluster.add_scheduler("--retention", 3)
    cluster.add_evaluator()
    fleet, redis = cluster.connect(), cluster.redis_client()

    def memory_after_a_generation_of_every_ending(generation):
        for number in range(100):
            weights = np.full((50, 2), 100 * generation + number)
            fleet.evaluate(PACED, LINEAR, weights)
        fleet.submit(PACED, LINEAR, weights)  # Never fetched
        fleet.submit(PACED, LINEAR, [1, 2, 3])  # Invalid
        fleet.submit(PACED, LINEAR, weights, pool=f"late-{generation}", deadline=0.1)
        cancelled = fleet.submit(PACED, LINEAR, weights, pool=f"unserved-{generation}")
        cancelled.cancel()
        lasting = {keys.EVALUATORS, keys.EVALUATOR_DETAILS, *ACCOUNTS}
        eventually(lambda: set(map(bytes.decode, redis.keys())) <= lasting)
        with pytest.raises(ef.JobNotFoundError, match="expired"):
            fleet.job(cancelled.id)
        return redis.info("memory")["used_memory_dataset"]

    first = memory_after_a_generation_of_every_ending(0)
    assert memory_after_a_generation_of_every_ending(1) < first + 500_000
