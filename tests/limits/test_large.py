"""Below the limits, weights and results of any size travel in parts that a stock client takes."""

import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest

import evalfleet as ef
from evalfleet.v1 import evaluation_service_pb2 as pb
from tests.support import stock
from tests.support.cluster import HAZARDS
from tests.support.stage import LINEAR
from tests.support.stock import Code, Stock

WIDE = "hazard/Wide-v0"


def small_integers(candidates, num_params):
    """Their sums are exact in float32, in any order."""
    values = np.random.default_rng(0).integers(-4, 5, (candidates, num_params), np.int8)
    return values.astype(np.float32)


def shared_bytes():
    """What this process and all that it started have mapped in `/dev/shm`."""
    maps = []
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            maps += process.memory_maps()
    return sum(each.size for each in maps if each.path.startswith("/dev/shm"))


def watch_and_fetch(client, job_id):
    *_, last = client.jobs.WatchJob(pb.WatchJobRequest(id=job_id, include_result=True))
    assert last.job.episodes_done == last.job.episodes_total
    return [part.result for part in client.jobs.FetchResult(pb.FetchResultRequest(id=job_id))]


def test_a_stock_client_uploads_weights_in_pieces_of_its_own_choice(service):
    weights = small_integers(5, 1_000_001)
    data, piece = weights.tobytes(), 3_000_004
    messages = [pb.UploadWeightsRequest(candidates=5, num_params=weights.shape[1])]
    messages += [
        pb.UploadWeightsRequest(packed=data[start : start + piece])
        for start in range(0, len(data), piece)
    ]
    with Stock(service.address) as client:
        digest = client.jobs.UploadWeights(iter(messages)).digest
        fields = {"env": WIDE, "env_kwargs_json": '{"inputs": 1000000}'}
        job = client.jobs.SubmitJob(stock.submission(weights={"digest": digest}, **fields)).job
        (result,) = watch_and_fetch(client, job.id)
    assert list(result.fitness) == weights.sum(axis=1).tolist()
    assert result.weights_digest == digest


def test_a_stock_client_fetches_a_result_that_no_message_could_hold(service, local_fleet):
    weights = np.random.default_rng(0).standard_normal((300_001, 10), np.float32)
    expected = local_fleet.evaluate("CartPole-v1", LINEAR, weights, max_steps=12)
    inline = {"candidates": len(weights), "packed": weights.tobytes()}
    request = stock.submission(weights=inline, env="CartPole-v1", max_steps=12)
    with Stock(service.address) as client:
        job = client.jobs.SubmitJob(request).job
        parts = watch_and_fetch(client, job.id)
        at_once = pb.EvaluateRequest(spec=request.spec, weights=request.weights)
        code, details = stock.refusal(client.jobs.Evaluate, at_once)
    assert sum(part.ByteSize() for part in parts) > 2 * 4 * 2**20
    assert b"".join(part.returns for part in parts) == expected.returns.tobytes()
    assert [value for part in parts for value in part.fitness] == expected.fitness.tolist()
    assert code == Code.INVALID_ARGUMENT
    assert "SubmitJob" in details
    fetched = service.connect().job(job.id).result()
    for name in ("fitness", "ok", "returns", "lengths", "truncated", "seeds"):
        np.testing.assert_array_equal(getattr(fetched, name), getattr(expected, name))


def test_a_long_error_fits_a_stock_clients_metadata(service):
    request = pb.EvaluateRequest(
        spec=stock.spec(env_kwargs_json='{"' + "\U0001f4a5" * 5000 + '": 1}'),
        weights={"values": [0, 0]},
    )
    with Stock(service.address) as client:
        assert stock.refusal(client.jobs.Evaluate, request)[0] == Code.INVALID_ARGUMENT


@pytest.mark.skipif(sys.platform != "linux", reason="/dev/shm is Linux's")
@pytest.mark.parametrize("backend", ["local", "service"])
def test_a_hundred_megabytes_of_weights_need_no_shared_memory(backend, service):
    weights = small_integers(250, 100_001)
    with ef.local(1, [HAZARDS]) if backend == "local" else service.connect() as fleet:
        job = fleet.submit(WIDE, LINEAR, weights, env_kwargs={"inputs": 100_000})
        finished = False
        while not finished:
            finished = job.status().finished
            time.sleep(0.2)
            assert shared_bytes() < 10**7
        assert job.result().fitness.tolist() == weights.sum(axis=1).tolist()
