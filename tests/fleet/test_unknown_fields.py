"""A field of a later release is refused by its number, however deep it is."""

import pytest

import evalfleet as ef
from evalfleet.spec.options import JobSpec
from evalfleet.store import keys
from evalfleet.v1 import job_pb2
from evalfleet.wire import first_release, specs
from tests.support import stock
from tests.support.stage import LINEAR, paced

FIELD_77 = b"\xe8\x04\x03"
PLACES = {
    "SubmitJobRequest": lambda request: request,
    "Weights": lambda request: request.weights,
    "JobSpec": lambda request: request.spec,
    "Mlp": lambda request: request.spec.policy.mlp,
    "EnvWrapper": lambda request: request.spec.wrappers.add(name="TimeFeature"),
}


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("name", PLACES)
def test_a_scheduler_refuses_it(service, name, wrapped):
    request = stock.submission(reset_options_json="{}")
    PLACES[name](request).MergeFromString(FIELD_77)
    if wrapped:
        specs.wrap(request.spec)
    with stock.Stock(service.address) as client:
        code, details = stock.refusal(client.jobs.SubmitJob, request)
    assert code == stock.Code.INVALID_ARGUMENT
    assert details.startswith(f"{name}: field number 77 is not known")


def test_an_evaluator_refuses_it(cluster):
    cluster.add_scheduler()
    redis, fleet = cluster.redis_client(), cluster.connect()
    job = paced(fleet, range(10_000))  # Too large a spec for its tasks to carry
    later = job_pb2.JobSpec.FromString(redis.hget(keys.job(job.id), "spec"))
    later.policy.mlp.MergeFromString(FIELD_77)
    redis.hset(keys.job(job.id), "spec", later.SerializeToString())
    cluster.add_evaluator()
    with pytest.raises(ef.InvalidJobError, match="Mlp: field number 77"):
        job.result(120)


@pytest.mark.parametrize(
    ("policy", "options", "field"),
    [
        (LINEAR, {"episodes": 3, "info": {"x": "sum"}, "moments": True, "deadline": 5}, None),
        (LINEAR, {"wrappers": ["TimeFeature"]}, "wrappers"),
        (LINEAR, {"squared_actions": True}, "recorders"),
        (LINEAR, {"info": {"x": ["sum", "max"]}}, "qualified"),
        (ef.Gaussian(ef.MLP([2], activation="gelu")), {}, "activation"),
    ],
)
def test_only_a_spec_that_the_first_release_would_misread_is_wrapped(policy, options, field):
    spec = JobSpec.from_options("Any-v0", policy, options)
    message = job_pb2.JobSpec.FromString(packed := specs.encode(spec))
    assert bool(message.wrapped) == bool(field)
    assert specs.decode(packed) == spec
    specs.unwrap(message)
    assert first_release.unknown_in(message) == field
