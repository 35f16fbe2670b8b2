"""Past a limit, a job is refused at once, before anything is allocated for it."""

import functools
import json
import queue
import tracemalloc

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.spec import limits
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.options import JobSpec
from evalfleet.spec.weights import NO_WEIGHTS
from evalfleet.store import Store
from evalfleet.v1 import evaluation_service_pb2 as pb
from tests.support import stock
from tests.support.cluster import HAZARDS, ROOT
from tests.support.stage import HALF, LINEAR, PACED
from tests.support.stock import Code, Stock


def nested(depth):
    return functools.reduce(lambda inner, _: {"note": inner}, range(depth), 1)


def zeros(*shape):
    """A matrix of any size, in no memory."""
    return np.broadcast_to(np.float32(0), shape)


def test_the_limits_are_above_what_users_bring():
    assert min(limits.EPISODES, limits.CANDIDATES, limits.LISTED_SEEDS) > 10**6
    assert limits.WEIGHT_BYTES > 10**9


def test_the_manual_states_each_limit():
    manual = (ROOT / "docs/reference/limits.md").read_text()
    numbers = {name: value for name, value in vars(limits).items() if isinstance(value, int)}
    assert not [name for name, value in numbers.items() if f"{value:,}" not in manual]


@pytest.mark.parametrize(
    ("weights", "options", "limit"),
    [
        (zeros(limits.CANDIDATES + 1, 2), {}, limits.CANDIDATES),
        (zeros(1, limits.POLICY_PARAMETERS + 1), {}, limits.POLICY_PARAMETERS),
        (zeros(2**15, 2**15 + 1), {}, limits.WEIGHT_BYTES),
        (HALF, {"episodes": limits.EPISODES + 1}, limits.EPISODES),
        (zeros(11, 2), {"episodes": limits.EPISODES // 10}, limits.EPISODES),
        (zeros(1000, 100_000), {"episodes": limits.EPISODES}, limits.EPISODES),
        (HALF, {"seeds": range(10**12)}, limits.LISTED_SEEDS),
        (HALF, {"max_steps": limits.STEPS + 1}, limits.STEPS),
        (HALF, {"max_batch": limits.BATCH + 1}, limits.BATCH),
        (HALF, {"env_kwargs": nested(limits.ENV_KWARGS_DEPTH + 1)}, limits.ENV_KWARGS_DEPTH),
        (HALF, {"env_kwargs": nested(5000)}, limits.ENV_KWARGS_DEPTH),
        (HALF, {"env_kwargs": {"note": "x" * limits.ENV_KWARGS_BYTES}}, limits.ENV_KWARGS_BYTES),
    ],
)
def test_the_client_refuses_before_it_allocates(fleet, weights, options, limit):
    tracemalloc.start()
    try:
        with pytest.raises(ef.InvalidJobError, match=f"(at most|to) {limit:,}"):
            fleet.submit(PACED, LINEAR, weights, **options)
        assert tracemalloc.get_traced_memory()[1] < 5 * 10**6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("fields", "limit"),
    [
        ({"episodes": limits.EPISODES + 1}, limits.EPISODES),
        ({"episodes": 10**6, "weights": {"candidates": 11, "values": [0] * 22}}, limits.EPISODES),
        ({"weights": {"candidates": 2**21, "packed": bytes(2**23)}}, limits.CANDIDATES),
        ({"seeds": [0] * (limits.LISTED_SEEDS + 1)}, limits.LISTED_SEEDS),
        ({"max_steps": limits.STEPS + 1}, limits.STEPS),
        ({"policy": {"mlp": {"hidden": [1] * (limits.LAYERS + 1)}}}, limits.LAYERS),
        ({"policy": {"mlp": {"hidden": [limits.LAYER_WIDTH + 1]}}}, limits.LAYER_WIDTH),
        ({"policy": {"mlp": {"hidden": [limits.LAYER_WIDTH] * 2}}}, limits.POLICY_PARAMETERS),
        ({"policy": {"ctrnn": {"neurons": limits.NEURONS + 1}}}, limits.NEURONS),
        ({"env_kwargs_json": json.dumps(nested(9))}, limits.ENV_KWARGS_DEPTH),
        ({"env_kwargs_json": '{"a":' + "[" * 60_000}, limits.ENV_KWARGS_DEPTH),
        ({"env_kwargs_json": " " * 2**20}, limits.ENV_KWARGS_BYTES),
    ],
)
def test_the_scheduler_refuses_what_another_client_sends(service, fields, limit):
    with Stock(service.address) as client:
        code, details = stock.refusal(client.jobs.SubmitJob, stock.submission(**fields))
    assert code == Code.INVALID_ARGUMENT
    assert f" {limit:,}" in details


def test_an_upload_that_is_too_large_is_refused_at_its_first_message(service):
    messages = queue.Queue()
    messages.put(pb.UploadWeightsRequest(candidates=2**15, num_params=2**15 + 1))
    with Stock(service.address) as client:
        code, details = stock.refusal(client.jobs.UploadWeights, iter(messages.get, None), 60)
    messages.put(None)
    assert code == Code.INVALID_ARGUMENT
    assert f"{limits.WEIGHT_BYTES:,} bytes" in details


def test_a_policy_that_only_its_environment_makes_too_large_is_refused(service_fleet):
    wide = ef.MLP(hidden=[limits.LAYER_WIDTH])
    with pytest.raises(ef.InvalidJobError, match=f"{limits.POLICY_PARAMETERS:,} parameters"):
        service_fleet.num_params("hazard/Wide-v0", wide, env_kwargs={"inputs": 10_000})


def test_arguments_at_the_limit_of_nesting_are_accepted(service_fleet):
    assert service_fleet.num_params(PACED, LINEAR, env_kwargs=nested(limits.ENV_KWARGS_DEPTH)) == 2


def assert_queue_holds(fleet, count, **options):
    def submit():
        return fleet.submit(PACED, LINEAR, HALF, env_kwargs={"seconds": 3600}, **options)

    jobs = [submit() for _ in range(count)]
    with pytest.raises(ef.FleetFullError, match="the queue is full"):
        submit()
    jobs[0].cancel()
    submit()


def test_the_service_queues_only_so_many_episodes(cluster):
    cluster.add_scheduler()
    count = limits.QUEUED_EPISODES // limits.EPISODES
    assert_queue_holds(cluster.connect(), count, episodes=limits.EPISODES)


def test_the_store_queues_only_so_many_jobs(cluster, monkeypatch):
    monkeypatch.setattr(limits, "QUEUED_JOBS", 3)
    store, spec = Store(cluster.redis_url), JobSpec(env=PACED, policy=LINEAR)
    *accepted, extra = [AcceptedJob(name, spec, NO_WEIGHTS) for name in "abcd"]
    for job in accepted:
        store.jobs.submit(job, None, [range(0)], 60)
    with pytest.raises(ef.FleetFullError, match="the queue is full"):
        store.jobs.submit(extra, None, [range(0)], 60)
    store.jobs.cancel(accepted[0])
    store.jobs.submit(extra, None, [range(0)], 60)


@pytest.mark.parametrize(("limit", "value"), [("QUEUED_JOBS", 3), ("QUEUED_EPISODES", 30)])
def test_an_embedded_fleet_queues_only_so_much(monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    with ef.local(1, [HAZARDS]) as fleet:
        assert_queue_holds(fleet, 3, episodes=10)
