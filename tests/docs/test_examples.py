"""The docs' examples run as written, against a service of the test's own.

A page's Python blocks are one script. A block that begins `# name.py` is a file beside it, and one
after the line `<!-- not run: why -->` is left out.
"""

import base64
import json
import re
import shutil

import numpy as np
import pytest

import evalfleet as ef
from evalfleet.cli import main
from evalfleet.spec.options import Options
from tests.support.cluster import ROOT
from tests.support.scripts import run, script

USUAL_ADDRESS = "127.0.0.1:50051"


def blocks(page, language):
    pattern = rf"^(<!-- not run: .+ -->\n+)?```{language}\n((?s:.*?))^```"
    found = re.findall(pattern, (ROOT / page).read_text(), re.MULTILINE)
    return [text for excuse, text in found if not excuse]


PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted(ROOT.glob("docs/*.md")))]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples_run(page, service, tmp_path):
    source = ""
    for block in blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", block):
            (tmp_path / named[1]).write_text(block)
        else:
            source += block.replace(USUAL_ADDRESS, service.address)
    elsewhere = re.search(rf'connect\((?!\s*"{service.address}").*', source)
    assert not elsewhere, f"connect to {USUAL_ADDRESS!r}, or mark the block as not run"
    run(script(tmp_path, source), tmp_path)


@pytest.fixture
def grpcurl(service, tmp_path):
    """Runs the command in docs/grpc.md that contains some text, and parses its last answer."""
    if not shutil.which("grpcurl"):
        pytest.skip("grpcurl is not on the PATH: `make test` obtains it")
    commands = [c for block in blocks("docs/grpc.md", "bash") for c in block.split("\n\n")]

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
    (promised,) = map(json.loads, blocks("docs/grpc.md", "json"))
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


def test_the_client_page_names_every_option_and_error():
    page = (ROOT / "docs/client.md").read_text()
    names = [*Options.__annotations__, *(name for name in ef.__all__ if name.endswith("Error"))]
    assert [name for name in names if f"{name}`" not in page] == []


@pytest.mark.parametrize(
    "name", ["demo", "evolve", "up", "scheduler", "evaluator", "jobs", "cancel", "status"]
)
def test_the_command_line_page_names_every_flag(name):
    page = (ROOT / "docs/cli.md").read_text()
    flags = [flag for param in main.commands[name].params for flag in param.opts if flag[0] == "-"]
    assert [flag for flag in flags if not re.search(f"`{flag}[ `]", page)] == []
