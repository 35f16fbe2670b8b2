"""Each RPC in the protos, made with no token and with tokens that must not open vision's data."""

from types import SimpleNamespace

import grpc
import numpy as np
import pytest
from google.protobuf.message_factory import GetMessageClass

from evalfleet.scheduler.rights import RULES
from tests.support import stock
from tests.support.stage import HALF, LINEAR, PACED, paced
from tests.support.stock import METHODS, Code, Stock
from tests.tenants.lab import EVALUATOR

WRITES, READS, REPORTS = "writes", "reads", "reports"
ROW = np.float32([0.0, 0.125]).tobytes()
MISSING, EXPIRED = Code.NOT_FOUND, Code.FAILED_PRECONDITION


def jobs_on(secret):
    yield {"spec": stock.spec(), "weights": {"digest": secret.weights}}, EXPIRED
    for name in ("private", "@vision/private"):
        yield {"spec": {"env": PACED}, "model": f"{name}@1"}, MISSING
    spec = stock.spec(env_factory={"digest": secret.code})
    yield {"spec": spec, "weights": {"packed": ROW}}, EXPIRED


def by_id(secret):
    return [({"id": job}, MISSING) for job in (secret.done, secret.waiting)]


def by_name(**more):
    return lambda _: [({"name": n, **more}, MISSING) for n in ("private", "@vision/private")]


def plain(**fields):
    return lambda _: [(fields, Code.OK)]


def publications(secret):
    version = {"name": "copy", "policy": {"mlp": {}}}
    yield version | {"weights": {"digest": secret.weights}}, EXPIRED
    yield version | {"name": "@vision/private", "weights": {"packed": ROW}}, Code.INVALID_ARGUMENT


# What each call does, and the requests with which another team tries it, with their endings.
CALLS = {
    "Evaluate": (WRITES, jobs_on),
    "SubmitJob": (WRITES, jobs_on),
    "SubmitJobs": (WRITES, jobs_on),
    "UploadWeights": (WRITES, plain(candidates=1, num_params=2, packed=bytes(8))),
    "UploadCode": (WRITES, plain(data=b"other")),
    "GetJob": (READS, by_id),
    "WatchJob": (READS, by_id),
    "AwaitJobs": (READS, lambda secret: [({"ids": [secret.done, secret.waiting]}, Code.OK)]),
    "FetchResult": (READS, by_id),
    "ListJobs": (READS, plain()),
    "StopJob": (WRITES, by_id),
    "CancelJob": (WRITES, by_id),
    "GetStatus": (READS, plain()),
    "PublishVersion": (WRITES, publications),
    "ListModels": (READS, plain()),
    "ListVersions": (READS, by_name()),
    "FetchVersion": (READS, lambda _: [({"model": "@vision/private@1"}, MISSING)]),
    "DeleteVersions": (WRITES, by_name(keep_last=0)),
    "ListScores": (READS, by_name()),
    "ShareModel": (WRITES, by_name(tenants=["robots"])),
    "GetUsage": (READS, plain()),
    "ListHistory": (
        READS,
        lambda _: [({}, Code.OK), ({"tenant": "vision"}, Code.PERMISSION_DENIED)],
    ),
    "Ping": (REPORTS, None),
    "ReportTask": (REPORTS, None),
    "ReportTasks": (REPORTS, None),
}


def call(client, method, fields, token):
    """Gives the code, and the responses."""
    path = f"/{method.containing_service.full_name}/{method.name}"
    request = GetMessageClass(method.input_type)(**fields).SerializeToString()
    metadata = [("authorization", f"Bearer {token}")]
    try:
        responses = list(client.channel.stream_stream(path)(iter([request]), 60, metadata))
    except grpc.RpcError as error:
        return error.code(), []
    return Code.OK, [GetMessageClass(method.output_type).FromString(one) for one in responses]


@pytest.fixture(scope="module")
def client(lab):
    with Stock(lab.cluster.address) as client:
        yield client


@pytest.fixture(scope="module")
def secret(lab, client):
    vision, by_name = lab.connect("vision"), {method.name: method for method in METHODS}
    vision.publish("private", LINEAR, HALF)
    done = vision.submit(PACED, "private@1")
    done.result(120)
    waiting = paced(vision, seeds=[1], pool="private-pool")
    matrix = {"candidates": 1, "num_params": 2, "packed": ROW}
    (weights,) = call(client, by_name["UploadWeights"], matrix, "s3cret-vision")[1]
    (code,) = call(client, by_name["UploadCode"], {"data": b"private"}, "s3cret-vision")[1]
    spec = stock.spec(env_factory={"digest": code.digest}, pool="private-pool")
    holding = {"spec": spec, "weights": {"digest": weights.digest}}
    (holder,) = call(client, by_name["SubmitJob"], holding, "s3cret-vision")[1]
    yield SimpleNamespace(
        done=done.id, waiting=waiting.id, weights=weights.digest, code=code.digest
    )
    assert waiting.status().state == "queued"
    assert [version.version for version in vision.models.versions("private")] == [1]
    assert vision.models.shared_with("private") == []
    for job in (waiting, vision.job(holder.job.id)):
        job.cancel()


def test_every_call_in_the_protos_has_a_rule_and_a_case_here():
    names = sorted(method.name for method in METHODS)
    assert names == sorted(CALLS) == sorted(name for rules in RULES.values() for name in rules)


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_a_call_needs_a_token_of_its_role(client, method):
    kind, _ = CALLS[method.name]
    allowed = {
        "s3cret-robots-reader": kind == READS,
        "s3cret-robots": kind != REPORTS,
        "s3cret-operator": kind != REPORTS,
        EVALUATOR: kind == REPORTS,
    }
    for token in (None, "s3cret-nobody"):
        assert client.status_of(method, b"", token=token)[0] == Code.UNAUTHENTICATED
    for token, may in allowed.items():
        code, _ = client.status_of(method, b"", token=token)
        assert code in (
            [Code.OK, Code.INVALID_ARGUMENT, MISSING] if may else [Code.PERMISSION_DENIED]
        )


@pytest.mark.parametrize(
    "method",
    [one for one in METHODS if CALLS.get(one.name) != (REPORTS, None)],
    ids=lambda m: m.name,
)
def test_a_call_shows_and_changes_nothing_of_another_team(client, secret, method):
    for fields, expected in CALLS[method.name][1](secret):
        code, responses = call(client, method, fields, "s3cret-robots")
        assert code == expected, fields
        for response in responses:
            if method.name == "AwaitJobs":  # As for ids that never existed
                assert response.unknown_ids == fields["ids"]
                response.ClearField("unknown_ids")
            assert "vision" not in str(response)
            assert "private" not in str(response)
