"""Schedulers hold no state: any may die, and any call may be repeated."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import evalfleet as ef
from evalfleet.spec import limits
from evalfleet.v1 import evaluation_service_pb2 as pb
from tests.support import stock
from tests.support.cluster import clean_environment
from tests.support.stage import STAGED, assert_serves, paced, scores
from tests.support.stock import Stock
from tests.support.waiting import eventually


@pytest.mark.parametrize("fault", ["kill", "freeze", "terminate"])
def test_a_waiting_client_and_an_evaluator_move_to_the_other_scheduler(cluster, stage, fault):
    first = cluster.add_scheduler(*STAGED)
    cluster.add_scheduler(*STAGED)
    cluster.add_evaluator()
    fleet = cluster.connect()
    job = stage.submit(fleet, seeds=range(50))
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(job.result, 120)
        stage.wait_for_start()
        getattr(first, fault)()
        stage.open()
        assert waiting.result().returns.tolist() == scores(range(50))
    assert_serves(fleet)


def test_a_job_outlives_the_only_scheduler(cluster, stage):
    scheduler = cluster.add_scheduler(*STAGED)
    cluster.add_evaluator()
    job = stage.submit(cluster.connect(), seeds=range(50))
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(job.result, 120)
        stage.wait_for_start()
        scheduler.kill()
        stage.open()
        scheduler.start()
        assert waiting.result().returns.tolist() == scores(range(50))


def test_a_client_is_told_when_no_scheduler_comes_back(cluster):
    scheduler = cluster.add_scheduler()
    job = paced(cluster.connect(patience=1))
    scheduler.kill()
    with pytest.raises(ef.UnavailableError, match=scheduler.address):
        job.result()


def test_a_submit_that_is_repeated_on_any_scheduler_makes_one_job(cluster):
    with Stock(cluster.add_scheduler().address) as a, Stock(cluster.add_scheduler().address) as b:
        request = stock.submission("once", episodes=7)
        calls = [each.jobs.SubmitJob.future(request) for each in (a, b) * 8]
        assert len({call.result().job.id for call in calls}) == 1
        (pool,) = cluster.connect().status().pools
        assert (pool.jobs, pool.episodes) == (1, 7)

        others = [stock.submission("twice", episodes=7), stock.submission("once", episodes=8)]
        others += [stock.submission(), stock.submission()]
        assert len({a.jobs.SubmitJob(other).job.id for other in [request, *others]}) == 5


def test_a_repeated_report_changes_nothing(cluster):
    with Stock(cluster.add_scheduler("--lease", 3600).address) as client:
        job = paced(cluster.connect(), [1, 2])
        first, second = stock.claim(cluster), stock.claim(cluster)
        sent = [(first, 10), (first, 99), (second, 20), (second, 99), (first, 99)]
        answers = [client.reports.ReportTask(stock.report_of(*each)).committed for each in sent]
    assert answers == [True, False, True, False, False]
    assert job.result(60).returns.tolist() == [[10, 20]]
    assert job.status().steps == 2


def test_a_report_that_comes_after_its_lease_changes_nothing(cluster):
    scheduler = cluster.add_scheduler("--lease", 1)
    job = paced(cluster.connect())
    late = stock.claim(cluster)
    eventually(lambda: scheduler.logged("a lease ran out"))
    scheduler.kill()
    with Stock(cluster.add_scheduler("--lease", 3600).address) as client:
        assert not client.reports.ReportTask(stock.report_of(late, 99)).committed
        assert client.reports.ReportTask(stock.report_of(stock.claim(cluster), 10)).committed
    assert cluster.connect().job(job.id).result(60).returns.tolist() == [[10]]


def test_another_process_fetches_a_job_by_its_id(service, service_fleet):
    job = paced(service_fleet, [3, 4])
    script = (
        f"import evalfleet as ef; job = ef.connect({service.address!r}).job({job.id!r}); "
        "print(job.result(60).returns.tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], env=clean_environment())
    assert printed.decode().strip() == str(scores([3, 4]))


def test_an_old_job_can_be_fetched_again_if_the_first_answer_is_lost(service_fleet):
    old = paced(service_fleet)
    eventually(lambda: old.status().finished)
    for _ in range(limits.DELIVERED_JOBS + 1):
        paced(service_fleet).result(60)
    for _ in range(3):
        assert service_fleet.job(old.id).result(60).returns.tolist() == scores([1])


def test_a_call_that_nobody_could_repeat_is_cancelled_when_its_caller_hangs_up(cluster):
    with Stock(cluster.add_scheduler().address) as client:
        fleet = cluster.connect()
        calls = []
        for request_id in ("kept", ""):
            request = {"spec": stock.spec(), "weights": {"values": [0, 0]}}
            calls.append(
                client.jobs.Evaluate.future(pb.EvaluateRequest(request_id=request_id, **request))
            )
            eventually(lambda: len(fleet.jobs()) == len(calls))
        for call in calls:
            call.cancel()
        eventually(lambda: [job.state for job in fleet.jobs()] == ["queued", "cancelled"])
