"""Tokens and passwords: who gets in, and that no log tells them."""

import json
import queue
import socket

import psutil
import pytest

import evalfleet as ef
from tests.support import stock
from tests.support.cluster import Cluster
from tests.support.stage import HALF, LINEAR, assert_serves, paced
from tests.support.stock import METHODS, Code, Stock
from tests.support.waiting import eventually

CLIENT, EVALUATOR, PASSWORD = "s3cret-client", "s3cret-evaluator", "s3cret-redis"
BOTH = ("--client-token", CLIENT, "--evaluator-token", EVALUATOR)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("guarded"), "--requirepass", PASSWORD) as cluster:
        cluster.redis_url = f"redis://:{PASSWORD}@127.0.0.1:{cluster.redis_port}"
        variables = {"EVALFLEET_EVALUATOR_TOKEN": EVALUATOR, "EVALFLEET_REDIS": cluster.redis_url}
        cluster.add_scheduler(*BOTH, "--log-level", "debug")
        cluster.add_evaluator("--log-level", "debug", variables=variables)
        yield cluster


def test_the_client_token_comes_as_an_argument_or_a_variable(guarded, monkeypatch):
    assert_serves(guarded.connect(token=CLIENT))
    with pytest.raises(ef.AccessDeniedError, match="expected the client token, got none"):
        guarded.connect().status()
    monkeypatch.setenv("EVALFLEET_TOKEN", CLIENT + "\n")
    assert_serves(guarded.connect())


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_each_call_takes_the_token_of_its_role_and_no_other(guarded, method):
    reports = method.containing_service.name == "ReportService"
    own, other = (EVALUATOR, CLIENT) if reports else (CLIENT, EVALUATOR)
    with Stock(guarded.address) as client:
        for token in (None, "wrong", own[:-1], own + "x", own.upper()):
            assert client.status_of(method, b"", token=token)[0] == Code.UNAUTHENTICATED
        code, details = client.status_of(method, b"", token=other)
        assert code == Code.PERMISSION_DENIED
        assert "s3cret" not in details
        code, _ = client.status_of(method, b"", token=own)
        assert code in (Code.OK, Code.INVALID_ARGUMENT, Code.NOT_FOUND)


def test_a_client_cannot_report_fitness(guarded):
    job = paced(guarded.connect(token=CLIENT), pool="by-hand")
    report = stock.report_of(stock.claim(guarded, "by-hand"), 1e9)
    with Stock(guarded.address) as client:
        metadata = [("authorization", f"Bearer {CLIENT}")]
        code, _ = stock.refusal(client.reports.ReportTask, report, metadata=metadata)
    assert code == Code.PERMISSION_DENIED
    assert job.status().episodes_done == 0
    job.cancel()


def test_a_stranger_is_refused_before_the_scheduler_waits_for_its_message(guarded):
    silence = queue.Queue()
    with Stock(guarded.address) as client:
        submit = client.channel.stream_unary("/evalfleet.v1.EvaluationService/SubmitJob")
        code, _ = stock.refusal(submit, iter(silence.get, None), timeout=20)
    silence.put(None)
    assert code == Code.UNAUTHENTICATED


def test_an_evaluator_with_the_wrong_token_ends_and_says_why(guarded):
    said = guarded.add_evaluator("--evaluator-token", CLIENT, wait=False).refusal()
    assert "needs the evaluator token" in said
    assert "s3cret" not in said


@pytest.mark.parametrize("password", ["", ":s3cret-wrong@"])
def test_a_wrong_redis_password_ends_a_service_and_is_not_repeated(guarded, password):
    url = f"redis://{password}127.0.0.1:{guarded.redis_port}"
    said = guarded.add_evaluator("--redis", url, wait=False).refusal()
    assert "refused the password" in said
    assert "s3cret" not in said


@pytest.mark.parametrize("shape", ["{0}/s3cret@{0}", "{0}#s3cret@{0}", ":s3cret@{0}?no=s3cret"])
def test_a_malformed_redis_url_is_refused_and_not_repeated(cluster, shape):
    """In the first two, a password that was not percent-encoded makes the user look like a host."""
    url = "redis://" + shape.format(f"127.0.0.1:{cluster.redis_port}")
    said = cluster.add_scheduler("--redis", url, wait=False).refusal()
    assert "percent-encoded" in said
    assert "s3cret" not in said


def test_a_worker_inherits_no_secret(guarded):
    (worker,) = guarded.evaluators[0].children()
    assert "s3cret" not in str(psutil.Process(worker.pid).environ()) + str(worker.cmdline())


def test_logs_are_json_lines_that_name_the_job_and_no_secret(guarded):
    scheduler, evaluator = guarded.schedulers[0], guarded.evaluators[0]
    fleet = guarded.connect(token=CLIENT)
    kwargs = {"harm": "exit"}
    job = fleet.submit("hazard/Cursed-v0", LINEAR, HALF, seeds=[13], env_kwargs=kwargs)
    eventually(lambda: job.id in [event["job"] for event in scheduler.logged("job finished")], 120)
    assert job.id in [event["job"] for event in scheduler.logged("job accepted")]
    assert job.id in [event["job"] for event in evaluator.logged("replacing a worker")]

    guarded.redis.kill()
    eventually(lambda: scheduler.logged("unavailable") and evaluator.logged("unavailable"))
    with pytest.raises(ef.UnavailableError) as raised:
        guarded.connect(token=CLIENT, patience=0).status()
    guarded.redis.start()
    assert "s3cret" not in str(raised.value)
    for text in (scheduler.log.read_text(), evaluator.log.read_text()):
        assert "s3cret" not in text
        for line in text.split("\n")[:-1]:
            assert {"time", "level", "message"} <= json.loads(line).keys()


@pytest.mark.parametrize("flags", [BOTH[:2], (*BOTH[:3], CLIENT)], ids=["no", "the same"])
def test_a_client_token_needs_an_evaluator_token_that_differs(cluster, flags):
    said = cluster.add_scheduler(*flags, wait=False).refusal()
    assert "clients could report fitness" in said


@pytest.mark.parametrize(
    ("flags", "allowed"),
    [((), False), (BOTH[2:], False), (BOTH, True), (("--allow-unauthenticated",), True)],
    ids=["nothing", "one token", "both tokens", "the flag"],
)
def test_listening_beyond_loopback_needs_tokens_or_a_flag(cluster, flags, allowed):
    # The port is taken, so a scheduler that is allowed fails at its next step and opens nothing.
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"0.0.0.0:{taken.getsockname()[1]}"
        said = cluster.add_scheduler("--listen", listen, *flags, wait=False).refusal()
    assert ("cannot listen on" if allowed else "--allow-unauthenticated") in said
