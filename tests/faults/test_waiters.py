"""A waiter costs no thread, in the client or in the scheduler."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

import evalfleet as ef
from evalfleet.client.async_job import MOST_UNASKED_BARS
from evalfleet.client.remote.watcher import JOBS_A_CALL
from evalfleet.scheduler.evaluation_service import MOST_LINGERING
from evalfleet.scheduler.turns import Turns
from evalfleet.scheduler.waiting_service import MOST_IDS
from evalfleet.v1 import evaluation_service_pb2 as pb
from tests.faults.test_metrics import total, watched
from tests.support import stock
from tests.support.cluster import Cluster
from tests.support.stage import HALF, LINEAR, PACED, assert_serves, paced, scores
from tests.support.stock import Code, Stock
from tests.support.waiting import eventually

MANY = 2 * JOBS_A_CALL + 50


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("shared")) as cluster:
        _, cluster.scrape = watched(cluster.add_scheduler)
        cluster.add_evaluator()
        yield cluster


def wait_for_gauge(cluster, name, value):
    eventually(lambda: total(cluster.scrape(), name) == value, interval=0.05)


def test_hundreds_of_jobs_are_followed_in_every_way_on_a_few_threads(fleet, stage):
    gate = stage.submit(fleet, priority="high")
    stage.wait_for_start()
    jobs, called = [paced(fleet, [seed]) for seed in range(MANY)], []

    async def main():
        before = threading.active_count()
        for job in jobs[::2]:
            job.add_done_callback(called.append)
        with pytest.raises(ef.ResultTimeoutError, match=f"{MANY} jobs"):
            next(ef.as_completed(jobs, timeout=0))
        waits = asyncio.gather(*(ef.AsyncJob(job).result(120, progress=False) for job in jobs))
        await asyncio.sleep(0)
        assert threading.active_count() <= before + 2  # One is gRPC's.
        gate.cancel()
        return await waits

    assert [result.fitness[0] for result in asyncio.run(main())] == scores(range(MANY))[0]
    assert set(ef.as_completed(jobs, 0)) == set(jobs)
    eventually(lambda: len(called) >= len(jobs[::2]))
    assert sorted(called, key=jobs.index) == jobs[::2]


def test_on_a_terminal_only_a_few_awaited_jobs_are_polled_for_a_bar(fleet, stage, monkeypatch):
    jobs, polled, status = [stage.submit(fleet) for _ in range(30)], [], ef.Job.status
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(ef.Job, "status", lambda job: polled.append(job) or status(job))

    async def main():
        waits = asyncio.gather(*map(ef.AsyncJob, jobs))
        await asyncio.to_thread(eventually, lambda: len(polled) > MOST_UNASKED_BARS)
        stage.open()
        await waits

    asyncio.run(main())
    assert len(set(polled)) == MOST_UNASKED_BARS


def test_a_callback_may_wait_for_another_job(fleet, stage):
    first, found = stage.submit(fleet), []
    first.add_done_callback(lambda _: found.extend(ef.as_completed([paced(fleet, [2])], 120)))
    stage.open()
    assert eventually(lambda: found, 120)[0].result(0).returns.tolist() == scores([2])


def test_a_job_that_was_seen_to_end_keeps_its_result_when_the_fleet_closes(shared):
    with ef.connect(shared.address) as fleet:
        (done,) = ef.as_completed([paced(fleet)], 120)
        waiting, ended = paced(fleet, pool="nobody"), threading.Event()
        waiting.add_done_callback(lambda _: ended.set())
        wait_for_gauge(shared, "awaited_jobs", 1)
    assert done.result().returns.tolist() == scores([1])
    assert ended.wait(60)
    with pytest.raises(ef.EvalfleetError, match="closed"):
        waiting.result()
    shared.connect().job(waiting.id).cancel()


def test_results_that_one_answer_cannot_hold_all_arrive(shared):
    fleet = shared.connect()
    rows = np.zeros((10, fleet.num_params("CartPole-v1", LINEAR)))
    sizes = [9_000, 9_000, 9_000, 20_000]  # The last needs several parts by itself.
    jobs = [fleet.submit("CartPole-v1", LINEAR, rows, episodes=n, max_steps=1) for n in sizes]
    eventually(lambda: all(job.done() for job in jobs), 120)
    with Stock(shared.address) as client:
        answer = client.jobs.AwaitJobs(pb.AwaitJobsRequest(ids=[job.id for job in jobs]))
    assert 0 < len(answer.jobs) < len(jobs)
    assert sorted(job.result(0).returns.shape[1] for job in ef.as_completed(jobs, 120)) == sizes


def test_as_completed_says_why_jobs_wait_and_ends_when_no_scheduler_comes_back(cluster, caplog):
    scheduler = cluster.add_scheduler()
    fleet = cluster.connect(patience=0.5)
    jobs = [paced(fleet) for _ in range(3)]
    jobs[0].add_done_callback(lambda _: None)
    eventually(lambda: "no live evaluator" in caplog.text)
    scheduler.kill()
    assert len(list(ef.as_completed(jobs, 60))) == 3
    with pytest.raises(ef.UnavailableError):
        jobs[0].result()


def test_calls_of_stock_clients_wait_without_threads_and_are_gone_when_they_hang_up(shared):
    fleet, scheduler = shared.connect(), psutil.Process(shared.schedulers[0].popen.pid)
    job, before = paced(fleet, pool="nobody"), scheduler.num_threads()
    request = {"spec": stock.spec(pool="nobody"), "weights": {"values": HALF}}
    with Stock(shared.address) as client:
        watches, evaluations = [], []
        for _ in range(200):
            evaluations.append(client.jobs.Evaluate.future(pb.EvaluateRequest(**request)))
            watches.append(client.jobs.WatchJob(pb.WatchJobRequest(id=job.id)))
            next(watches[-1])
        wait_for_gauge(shared, "waiting_calls", 400)
        assert total(shared.scrape(), "awaited_jobs") == 201
        assert scheduler.num_threads() < before + 100
        assert_serves(fleet)
        job.cancel()
        assert len({list(watch)[-1].job.state for watch in watches}) == 1
        fleet.job(fleet.jobs(1)[0].id).cancel()
        (ended,) = eventually(lambda: [call for call in evaluations if call.done()])
        assert ended.code() == Code.ABORTED
    wait_for_gauge(shared, "waiting_calls", 0)
    assert all(status.finished for status in fleet.jobs(500))


def test_only_a_few_submits_linger_at_once_and_every_result_still_comes(shared):
    fleet, found = shared.connect(), {}

    def evaluate(seed):
        kwargs = {"seconds": 0.005}
        found[seed] = fleet.evaluate(PACED, LINEAR, HALF, seeds=[seed], env_kwargs=kwargs).fitness

    callers = [threading.Thread(target=evaluate, args=[n]) for n in range(3 * MOST_LINGERING)]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert found == {seed: seed + 0.5 for seed in range(len(callers))}


def test_a_connection_whose_caller_does_not_read_takes_one_thread_and_then_one_more():
    unread, stopping, ran = threading.Event(), threading.Event(), []
    with ThreadPoolExecutor(4) as threads:
        turns = Turns(threads)
        try:
            turns.run("frozen", unread.wait)
            for number in range(100):
                turns.run("frozen", lambda number=number: ran.append(number))
            turns.run("healthy", lambda: ran.append("healthy"))
            assert eventually(lambda: ran) == ["healthy"]
            threads.submit(turns.relieve, stopping)
            eventually(lambda: len(ran) > 100)
        finally:
            unread.set()
            stopping.set()
    assert ran == ["healthy", *range(100)]


def test_await_jobs_names_what_it_cannot_find_and_refuses_a_bad_list(shared):
    job = paced(shared.connect())
    job.result(120)
    unknown = ["0" * 20, f"{job.id}:results", "é"]
    with Stock(shared.address) as client:
        answer = client.jobs.AwaitJobs(pb.AwaitJobsRequest(ids=[*unknown, job.id, job.id]))
        assert sorted(answer.unknown_ids) == sorted(unknown)
        assert [list(each.result.fitness) for each in answer.jobs] == scores([1])
        for ids in ([], ["a"] * (MOST_IDS + 1), ["a" * 1000]):
            code, details = stock.refusal(client.jobs.AwaitJobs, pb.AwaitJobsRequest(ids=ids))
            assert (code, details[:3]) == (Code.INVALID_ARGUMENT, "ids")
