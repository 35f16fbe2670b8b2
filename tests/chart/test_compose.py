"""The Compose file, as far as it can be checked with no Docker engine."""

import json
import shutil
from pathlib import Path

import pytest

from evalfleet.cli import main
from tests.chart.rendering import CHART, output
from tests.support.cluster import ROOT


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compose")
    (folder / "docker").mkdir()
    output(
        "make", "--directory", folder, "--file", ROOT / "deploy.mk", "PYTHON=python3", "docker/.env"
    )
    files = "--env-file", folder / "docker/.env", "--file", ROOT / "docker/compose.yaml"
    return json.loads(output("docker-compose", *files, "config", "--format=json"))["services"]


@pytest.mark.parametrize("name", ["scheduler", "evaluator"])
def test_each_variable_is_one_that_its_command_reads(services, name):
    read = {parameter.envvar for parameter in main.commands[name].params}
    assert services[name]["command"] == [name]
    assert set(services[name]["environment"]) <= read


@pytest.mark.parametrize("name", ["scheduler", "evaluator"])
def test_code_is_not_allowed_by_default(services, name):
    assert services[name]["environment"]["EVALFLEET_ALLOW_CODE"] == "false"


def test_the_tokens_differ_and_only_loopback_is_served(services):
    variables = services["scheduler"]["environment"]
    assert variables["EVALFLEET_CLIENT_TOKEN"] != variables["EVALFLEET_EVALUATOR_TOKEN"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_every_mounted_file_exists(services):
    volumes = [volume for service in services.values() for volume in service.get("volumes", [])]
    files = [Path(volume["source"]) for volume in volumes if volume["type"] == "bind"]
    assert CHART / "files/dashboard.json" in files
    assert all(path.is_file() for path in files)


def test_prometheus_accepts_its_configuration_and_finds_the_alerts(tmp_path):
    shutil.copy(ROOT / "docker/compose/prometheus.yaml", tmp_path)
    shutil.copy(CHART / "files/alerts.yaml", tmp_path)
    assert "1 rule files found" in output(
        "promtool", "check", "config", tmp_path / "prometheus.yaml"
    )
