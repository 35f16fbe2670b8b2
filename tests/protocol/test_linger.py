"""A short job's result comes with the answer to its submit."""

import pytest

import evalfleet as ef
from evalfleet.client.remote.rpc import RpcClient
from tests.support import stock
from tests.support.stage import HALF, LINEAR, PACED
from tests.support.waiting import eventually


def test_a_submit_that_lingers_has_the_result_once_there_is_one(service):
    request = stock.submission("lingering", seeds=[3])
    with stock.Stock(service.address) as client:
        assert not client.jobs.SubmitJob(request).HasField("result")
        request.linger = True
        fitness = eventually(lambda: list(client.jobs.SubmitJob(request).result.fitness), 120)
    assert fitness == [3.5]


def test_a_submit_that_lingers_is_answered_though_the_job_cannot_start(service):
    request = stock.submission(pool="nobody")
    request.linger = True
    with stock.Stock(service.address) as client:
        answer = client.jobs.SubmitJob(request, timeout=60)
    assert "no live evaluator" in answer.job.message
    assert service.connect().job(answer.job.id).cancel()


def test_ctrl_c_cancels_a_job_whose_id_has_not_come_yet(cluster, monkeypatch):
    cluster.add_scheduler()
    fleet, unary = cluster.connect(), RpcClient.unary

    def interrupted(rpc, method, request):
        answer = unary(rpc, method, request)
        if getattr(request, "linger", False):
            raise KeyboardInterrupt
        return answer

    monkeypatch.setattr(RpcClient, "unary", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fleet.evaluate(PACED, LINEAR, HALF)
    eventually(lambda: [job.state for job in fleet.jobs()] == ["cancelled"])


@pytest.mark.parametrize("seed", [0, 1, 2**63 - 1])
def test_jobs_that_differ_only_in_their_seed_each_meet_their_own(service_fleet, seed):
    with ef.local(workers=0, env_modules=["tests.support.hazards"]) as local:
        expected = local.evaluate(PACED, LINEAR, HALF, seed=seed, episodes=2)
    result = service_fleet.evaluate(PACED, LINEAR, HALF, seed=seed, episodes=2)
    assert result.returns.tolist() == expected.returns.tolist()


@pytest.mark.parametrize("fields", [{"seed": -1}, {"seed": 5, "seeds": [1]}])
def test_a_bad_seed_is_refused_in_a_spec_that_was_seen_before(service, fields):
    with stock.Stock(service.address) as client:
        client.jobs.SubmitJob(stock.submission(seed=5))
        code, details = stock.refusal(client.jobs.SubmitJob, stock.submission(**fields))
    assert (code, details[:4]) == (stock.Code.INVALID_ARGUMENT, "seed")
