"""Only the operator names modules and files."""

import json
import re

import pytest

import evalfleet as ef
from tests.support import stock
from tests.support.cluster import ROOT
from tests.support.stage import HALF, LINEAR, PACED
from tests.support.stock import Code, Stock


def test_an_id_that_names_a_module_is_refused_by_the_client(fleet):
    with pytest.raises(ef.InvalidJobError, match="may not import code"):
        fleet.submit("tests.support.hazards:hazard/Paced-v0", LINEAR, HALF)


def test_an_id_that_names_a_module_is_refused_by_the_scheduler(service):
    request = stock.submission(env="tests.support.hazards:hazard/Paced-v0")
    with Stock(service.address) as client:
        code, details = stock.refusal(client.jobs.SubmitJob, request)
    assert code == Code.INVALID_ARGUMENT
    assert "may not import code" in details


@pytest.mark.parametrize(
    "env_kwargs",
    [
        {"xml_file": "hopper.xml"},
        {"xml_file": "hopper"},
        {"xml_file": ["hopper"]},
        {"config": {"model_path": "hopper"}},
        {"note": "/no/such/file"},
        {"note": "..\\file"},
        {"note": "~"},
        {"note": [{"deep": ["model.pkl"]}]},
        {"note": {"a/key": 1}},
        {"note": "package.module:Class"},
    ],
    ids=json.dumps,
)
def test_an_argument_that_may_name_a_file_is_refused(service_fleet, env_kwargs):
    with pytest.raises(ef.InvalidJobError, match="--allow-env-kwarg"):
        service_fleet.submit("Hopper-v5", LINEAR, HALF, env_kwargs=env_kwargs)
    with pytest.raises(ef.InvalidJobError, match="--allow-env-kwarg"):
        service_fleet.num_params("Hopper-v5", LINEAR, env_kwargs=env_kwargs)


def test_a_torch_modules_argument_that_may_name_a_file_is_refused(service_fleet):
    module = ef.TorchModule("net", {"checkpoint": "/no/such/file.pt"})
    with pytest.raises(ef.InvalidJobError, match=r"arguments\['checkpoint'\].*--allow-env-kwarg"):
        service_fleet.submit(PACED, module, HALF)


@pytest.mark.parametrize("note", ["4x4", "rgb_array", "0.5", ["SFFF", "FHFG"], {"file": 3}])
def test_an_ordinary_argument_is_passed_on(service_fleet, note):
    assert service_fleet.num_params(PACED, LINEAR, env_kwargs={"note": note}) == 2


def test_the_operator_can_allow_one_argument(cluster):
    pytest.importorskip("mujoco")
    cluster.add_scheduler("--allow-env-kwarg", "xml_file")
    cluster.add_evaluator()
    fleet = cluster.connect()
    assert fleet.num_params("Hopper-v5", LINEAR, env_kwargs={"xml_file": "hopper.xml"}) == 36
    with pytest.raises(ef.InvalidJobError, match="--allow-env-kwarg"):
        fleet.num_params(PACED, LINEAR, env_kwargs={"note": "hopper.xml"})


def test_nothing_that_reads_the_network_or_redis_can_run_what_it_reads():
    runs_data = re.compile(r"\b(pickle|marshal|import_module|__import__)\b|(?<![.\w])(eval|exec)\(")
    sources = [
        source
        for part in ("core", "evaluator", "scheduler", "store", "wire")
        for source in (ROOT / "services/evalfleet" / part).rglob("*.py")
    ]
    assert sources
    assert not [source for source in sources if runs_data.search(source.read_text())]
