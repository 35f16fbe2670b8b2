"""Submitting, watching, listing and cancelling, on both back ends."""

import uuid

import pytest

import evalfleet as ef
from evalfleet.spec import limits
from tests.support.cluster import free_port
from tests.support.populations import LINEAR, assert_same_bits, constant
from tests.support.waiting import eventually


@pytest.fixture
def long_job(fleet):
    """A job that would take hours, and has finished some episodes."""
    job = fleet.submit("test/Slow-v0", LINEAR, [0, 0], episodes=10**6)
    eventually(lambda: job.status().episodes_done)
    yield job
    job.cancel()


def backlog(fleet):
    return sum(
        p.jobs + p.episodes + p.tasks_waiting + p.tasks_running for p in fleet.status().pools
    )


def test_a_finished_job_reports_what_it_did(fleet):
    job = fleet.submit("test/ShortOrLong-v0", LINEAR, constant(0, 0, 0), seeds=[0, 1])
    result, status = job.result(timeout=120), fleet.job(job.id).status()
    assert (status.id, status.state, status.env) == (job.id, "done", "test/ShortOrLong-v0")
    assert (status.candidates, status.num_params, status.steps) == (3, 2, 315)
    assert (status.episodes_total, status.episodes_done, status.episodes_failed) == (6, 6, 0)
    assert (status.engine, status.weights_digest) == ("gymnasium", result.weights_digest)


def test_a_result_can_be_fetched_again_by_id(fleet):
    job = fleet.submit("test/SeedEcho-v0", LINEAR, [0, 0], episodes=9)
    assert_same_bits(job.result(), fleet.job(job.id).result(timeout=0))


def test_equal_submissions_are_separate_jobs(fleet):
    jobs = [fleet.submit("test/SeedEcho-v0", LINEAR, [0, 0]) for _ in range(2)]
    assert jobs[0].id != jobs[1].id
    assert_same_bits(*(job.result() for job in jobs))


@pytest.mark.parametrize("timeout", [0, 0.05])
def test_a_wait_that_times_out_leaves_the_job_running(long_job, timeout):
    with pytest.raises(ef.ResultTimeoutError, match="of 1000000 episodes"):
        long_job.result(timeout=timeout)
    so_far = long_job.status().episodes_done
    eventually(lambda: long_job.status().episodes_done > so_far)


def test_cancelling_ends_a_job_and_empties_the_backlog(fleet, long_job):
    assert backlog(fleet)
    assert long_job.cancel()
    assert long_job.cancel()
    with pytest.raises(ef.JobCancelledError, match=long_job.id):
        long_job.result()
    eventually(lambda: not backlog(fleet))


def test_cancelling_frees_workers_in_the_middle_of_an_episode(fleet):
    job = fleet.submit("test/Slow-v0", LINEAR, [0, 0], episodes=9, env_kwargs={"steps": 10**5})
    eventually(lambda: sum(pool.tasks_running for pool in fleet.status().pools) >= 2)
    job.cancel()
    assert fleet.submit("test/ActionEcho-v0", LINEAR, [0, 2]).result(timeout=60).fitness[0] == 2


def test_cancelling_a_finished_job_changes_nothing(fleet):
    job = fleet.submit("test/ActionEcho-v0", LINEAR, [0, 2])
    eventually(lambda: job.status().finished)
    assert not job.cancel()
    assert job.result().fitness[0] == 2


def test_a_small_job_does_not_wait_for_a_huge_one(fleet, long_job):
    assert fleet.submit("test/ActionEcho-v0", LINEAR, [0, 2]).result(timeout=60).fitness[0] == 2
    assert long_job.status().state == "running"


def test_a_job_stops_at_its_deadline(fleet):
    with pytest.raises(ef.DeadlineExceededError):
        fleet.evaluate("test/Slow-v0", LINEAR, [0, 0], episodes=10**6, deadline=0.2)


def test_unfinished_jobs_are_listed_first_and_then_the_newest(fleet, long_job):
    finished = []
    for _ in range(2):
        finished.insert(0, fleet.submit("test/SeedEcho-v0", LINEAR, [0, 0]))
        finished[0].result()
    fleet.num_params("test/SeedEcho-v0", LINEAR)
    assert [job.id for job in fleet.jobs(limit=3)] == [job.id for job in (long_job, *finished)]


def test_status_shows_the_workers_and_the_backlog(fleet, long_job):
    status = fleet.status()
    assert [(e.pools, e.workers) for e in status.evaluators] == [(("cpu",), 2)]
    assert [(p.name, p.workers, p.jobs) for p in status.pools] == [("cpu", 2, 1)]
    assert 0 < status.pools[0].episodes < 10**6


def test_an_unknown_job_is_not_found(fleet):
    with pytest.raises(ef.JobNotFoundError, match="no-such-id"):
        fleet.job("no-such-id")


def test_a_service_finishes_the_job_of_a_client_that_left(service):
    with ef.connect(service.address) as first:
        job_id = first.submit("test/Slow-v0", LINEAR, [0, 0], seeds=range(9)).id
    with pytest.raises(ef.EvalfleetError, match="closed"):
        first.status()
    assert service.connect().job(job_id).result().fitness[0] == 4


def test_an_address_with_no_scheduler_is_named():
    address = f"127.0.0.1:{free_port()}"
    with ef.connect(address, patience=0) as fleet:  # noqa: SIM117
        with pytest.raises(ef.UnavailableError, match=address):
            fleet.status()


def test_a_version_stands_for_a_policy_and_weights_in_every_method(fleet):
    name, env = uuid.uuid4().hex, "test/ActionEcho-v0"
    fleet.publish(name, LINEAR, [0, 7])
    race = fleet.race(env, f"{name}@latest", best=1, episodes=9)
    assert (race.model, race.best.tolist(), race.returns.tolist()) == (f"{name}@1", [0], [[7] * 9])
    assert fleet.num_params(env, f"{name}@1") == 2
    assert fleet.publish(name, f"{name}@1") == 2
    assert fleet.evaluate(env, f"{name}@2").weights_digest == race.weights_digest
    with pytest.raises(ef.InvalidJobError, match=r"^policy: expected"):
        fleet.race(env, f"{name}@1", [0, 1], best=1, episodes=9)


def test_a_fetched_local_job_goes_only_when_many_have_followed_and_time_has_passed(monkeypatch):
    work = "test/SeedEcho-v0", LINEAR, [0, 0]
    monkeypatch.setattr(limits, "DELIVERED_SECONDS", 3600)
    with ef.local(workers=0) as fleet:
        first = fleet.submit(*work, seeds=[5])
        first.result()
        for _ in range(limits.DELIVERED_JOBS + 4):
            fleet.evaluate(*work)
        assert fleet.job(first.id).result().fitness[0] == 5

        monkeypatch.setattr(limits, "DELIVERED_SECONDS", 0)
        for _ in range(limits.DELIVERED_JOBS - 1):
            fleet.evaluate(*work)
        assert len(fleet.jobs(limits.LISTED_JOBS)) == limits.DELIVERED_JOBS
        assert fleet.job(first.id).done()
        fleet.evaluate(*work)
        with pytest.raises(ef.JobNotFoundError):
            fleet.job(first.id)
