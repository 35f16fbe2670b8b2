"""The manual's grpcurl commands give what it says, against a service of the test's own."""

import base64
import json
import shutil

import numpy as np
import pytest

import evalfleet as ef
from tests.docs.pages import USUAL_ADDRESS, blocks
from tests.support.scripts import run

PAGE = "docs/how-to/call-the-service-over-grpc.md"


@pytest.fixture
def grpcurl(service, tmp_path):
    """Runs the command on the page that contains some text, and parses its last answer."""
    if not shutil.which("grpcurl"):
        pytest.skip("grpcurl is not on the PATH: `make test` obtains it")
    commands = [c for block in blocks(PAGE, "sh") for c in block.split("\n\n")]

    def call(text, **variables):
        (command,) = (command for command in commands if text in command)
        assert USUAL_ADDRESS in command
        command = command.replace(USUAL_ADDRESS, service.address)
        shown = run(["bash", "-ec", command], tmp_path, **variables).stdout
        return json.loads(shown[shown.rfind("\n{") + 1 :]) if shown[0] == "{" else shown

    return call


def test_grpcurl_evaluates_a_policy_by_reflection_alone(grpcurl, local_fleet):
    result = grpcurl('"episodes": 10}')["result"]
    rows = [[0, 0, 0, 0, 0.1, 0.5, 5, 1, 0, 0], [0] * 10]
    expected = local_fleet.evaluate("CartPole-v1", ef.MLP(), rows, episodes=10)
    assert result["fitness"] == expected.fitness.tolist()
    assert np.frombuffer(base64.b64decode(result["returns"]), "<f8").tolist() == [
        *expected.returns.flat
    ]
    (promised,) = map(json.loads, blocks(PAGE, "json"))
    assert promised["result"].items() <= result.items()


def test_grpcurl_explores_the_service(grpcurl):
    assert "rpc SubmitJob" in grpcurl("describe")
    assert grpcurl("Health/Check") == {"status": "SERVING"}
    job = grpcurl("dry_run")["job"]
    assert job.get("num_params", job.get("numParams")) == "81"


def test_grpcurl_submits_watches_fetches_and_cancels(grpcurl):
    job_id = grpcurl("/SubmitJob")["job"]["id"]
    assert grpcurl("/SubmitJob")["job"]["id"] == job_id
    assert grpcurl("/WatchJob", JOB=job_id)["job"]["state"] == "JOB_STATE_DONE"
    assert grpcurl("/FetchResult", JOB=job_id)["result"]["ok"] == [True]
    assert grpcurl("/CancelJob", JOB=job_id)["job"]["state"] == "JOB_STATE_DONE"
