"""Whatever a call is sent, it ends with a proper status, and the service lives."""

from random import Random

import pytest
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from tests.protocol.malformed import corrupt, spoil
from tests.support import stock
from tests.support.cluster import Cluster
from tests.support.stage import HALF, LINEAR, PACED, assert_serves, paced
from tests.support.stock import METHODS, Code, Stock

PROPER = {
    Code.OK,
    Code.INVALID_ARGUMENT,
    Code.NOT_FOUND,
    Code.FAILED_PRECONDITION,
    Code.RESOURCE_EXHAUSTED,
    Code.ABORTED,
    Code.PERMISSION_DENIED,  # For naming another tenant
}
ROUNDS = {"Evaluate": 150, "PublishVersion": 400, "ReportTask": 300, "SubmitJob": 800}
each_method = pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("target")) as cluster:
        # So that UploadCode is reached. The evaluator has no such flag, and opens nothing.
        cluster.add_scheduler("--lease", 3600, "--allow-code")
        cluster.add_evaluator()
        yield cluster


@pytest.fixture
def client(target):
    with Stock(target.address) as client:
        yield client
    fleet = target.connect()
    while unfinished := [job for job in fleet.jobs(500) if not job.finished]:
        for job in unfinished:
            fleet.job(job.id).cancel()
    assert_serves(fleet)
    for process in (*target.schedulers, *target.evaluators):
        assert process.popen.poll() is None
        errors = {event["message"] for event in process.events() if event["level"] == "error"}
        assert errors <= {"Exception deserializing message!"}  # gRPC's own line


@pytest.fixture
def valid_request(method, target):
    """Makes a request that the method accepts, or an empty one for a method not named here."""
    fleet = target.connect()
    finished = paced(fleet)
    finished.result(120)
    kind = GetMessageClass(method.input_type)

    def make(random):
        if method.name in ("ReportTask", "ReportTasks"):
            paced(fleet, pool="by-hand")
            return stock.report_of(stock.claim(target, "by-hand"), 1.0)
        policy, size = random.choice([({"mlp": {}}, 2), ({"ctrnn": {"neurons": 1}}, 3)])
        known = {
            "spec": stock.spec(policy=policy, deadline={"seconds": 1}),
            "weights": {"values": [0.5] * size},
            "id": finished.id,
            "ids": [finished.id],
            "candidates": 1,
            "num_params": 2,
            "packed": bytes(8),
            "data": b"code",
            "policy": policy,
            "name": "m",
        }
        if method.name in (
            "FetchVersion",
            "DeleteVersions",
            "ListVersions",
            "ListScores",
            "ShareModel",
        ):
            fleet.publish("m", LINEAR, HALF)
            known |= {"model": "m@latest", "keep_last": 1}
        if method.name == "StopJob":
            known["id"] = fleet.submit(PACED, LINEAR, HALF, steps=1).id
        return kind(**{k: v for k, v in known.items() if k in method.input_type.fields_by_name})

    return make


def assert_proper(client, method, messages):
    # A request can be valid and wait for ever, for a pool that nobody serves.
    waits = method.name == "Evaluate"
    code, details = client.status_of(method, *messages, timeout=1.5 if waits else 60)
    assert code in PROPER or (waits and code == Code.DEADLINE_EXCEEDED), (code, details, messages)
    assert code == Code.OK or details
    return code


@each_method
def test_a_request_with_hostile_fields_gets_a_proper_status(client, method, valid_request):
    random, codes = Random(method.name), set()
    unspoiled = valid_request(random)
    if "spec" in method.input_type.fields_by_name:
        unspoiled.spec.ClearField("deadline")
    assert client.status_of(method, unspoiled.SerializeToString())[0] == Code.OK
    for _ in range(ROUNDS.get(method.name, 60)):
        requests = [valid_request(random)]
        for _ in range(random.choice([1, 1, 2, 5])):
            spoil(requests[0], random)
        if method.client_streaming:
            requests += [valid_request(random) for _ in range(random.choice([0, 0, 2]))]
        codes.add(assert_proper(client, method, [r.SerializeToString() for r in requests]))
    assert codes - {Code.OK} or not method.input_type.fields


@each_method
def test_corrupt_bytes_get_a_status(client, method, valid_request):
    random = Random(method.name)
    for _ in range(30):
        request = valid_request(random)
        data = corrupt(request.SerializeToString(), random)
        try:
            type(request).FromString(data)
        except DecodeError:
            # INTERNAL is what gRPC's own table of codes prescribes for this.
            assert client.status_of(method, data)[0] in (Code.INTERNAL, Code.INVALID_ARGUMENT)
        else:
            assert_proper(client, method, [data])


@each_method
def test_a_call_with_no_message_or_an_oversized_one_is_refused(client, method):
    if not (method.client_streaming and method.server_streaming):  # Those answer each message.
        assert client.status_of(method)[0] in (Code.UNIMPLEMENTED, Code.INVALID_ARGUMENT)
    assert client.status_of(method, bytes(33 * 2**20))[0] == Code.RESOURCE_EXHAUSTED
