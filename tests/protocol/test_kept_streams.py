"""A loop of short jobs goes over one stream, and gets all that separate calls would give."""

import contextlib
import queue
from dataclasses import fields

import grpc
import numpy as np
import pytest

import evalfleet as ef
from evalfleet.scheduler.serving import REPEATING
from evalfleet.v1 import evaluation_service_pb2 as pb
from evalfleet.wire import kept_streams
from evalfleet.wire.kept_streams import KeptStreams
from tests.support import stock
from tests.support.stage import HALF, LINEAR, PACED
from tests.support.waiting import eventually


class Counted:
    def __init__(self, client):
        self.calls, self.streams, self._stub = 0, 0, client.jobs
        self._kept = KeptStreams(self._unary, self._stream)

    def submit(self, request):
        return self._kept(request, timeout=60, metadata=())

    def _unary(self, *arguments, **options):
        self.calls += 1
        return self._stub.SubmitJob(*arguments, **options)

    def _stream(self, *arguments, **options):
        self.streams += 1
        return self._stub.SubmitJobs(*arguments, **options)


@pytest.fixture
def counted(service, monkeypatch):
    monkeypatch.setattr(kept_streams, "OFTEN_SECONDS", 50)
    monkeypatch.setattr(kept_streams, "USE_SECONDS", 600)
    with stock.Stock(service.address) as client:
        yield Counted(client)


def test_calls_after_the_first_share_a_stream_until_one_fails(counted):
    assert len({counted.submit(stock.submission(f"kept-{n}")).job.id for n in range(5)}) == 5
    assert (counted.calls, counted.streams) == (1, 1)
    code, details = stock.refusal(counted.submit, stock.submission(seed=-1))
    assert (code, details[:4], counted.calls) == (stock.Code.INVALID_ARGUMENT, "seed", 1)
    assert counted.submit(stock.submission()).job.id
    assert (counted.calls, counted.streams) == (1, 2)


def test_a_request_whose_stream_runs_out_of_time_makes_one_job(counted, monkeypatch, service):
    monkeypatch.setattr(kept_streams, "USE_SECONDS", 0)
    monkeypatch.setattr(kept_streams, "SPARE_SECONDS", 0.1)
    counted.submit(stock.submission())
    (request := stock.submission("outlasting", pool="outlasting")).linger = True
    job = counted.submit(request).job
    assert (counted.calls, counted.streams) == (2, 1)
    fleet = service.connect()
    assert [one.id for one in fleet.jobs() if one.pool == "outlasting"] == [job.id]
    fleet.job(job.id).cancel()


def test_with_no_room_for_another_stream_calls_go_singly(counted, service):
    def hold_a_stream():
        requests = queue.SimpleQueue()
        held.callback(requests.put, None)
        requests.put(pb.SubmitJobRequest(spec=stock.spec(), dry_run=True))
        held.callback((call := client.jobs.SubmitJobs(iter(requests.get, None))).cancel)
        with contextlib.suppress(grpc.RpcError):
            return next(call)

    with stock.Stock(service.address) as client, contextlib.ExitStack() as held:
        for _ in range(REPEATING["SubmitJobs"][1]):
            eventually(hold_a_stream)  # Other tests' streams end by themselves.
        assert all(counted.submit(stock.submission()).job.id for _ in range(4))
    assert (counted.calls, counted.streams) == (4, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"episodes": 40, "independent_seeds": True},
        {"seeds": [5, 6], "moments": True, "final_observations": True, "squared_actions": True},
    ],
)
def test_a_result_that_the_client_puts_together_is_the_schedulers(service_fleet, options):
    def answered_at_once():
        job = service_fleet._submit_and_linger(service_fleet._call(*call, options))
        return job._ending and job

    call = PACED, LINEAR, np.stack([HALF, HALF / 2])
    job = eventually(answered_at_once, timeout=120)
    ours, theirs = job.result(), service_fleet.job(job.id).result()
    for field in fields(ef.Result):
        one, other = getattr(ours, field.name), getattr(theirs, field.name)
        if isinstance(one, ef.Moments):
            one, other = vars(one), vars(other)
        np.testing.assert_equal(one, other, field.name)
        if isinstance(one, np.ndarray):
            assert (one.dtype, one.flags.writeable) == (other.dtype, True)
