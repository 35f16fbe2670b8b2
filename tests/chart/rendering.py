"""Renders the chart with no cluster."""

import json
import os
import shutil
import subprocess

import pytest
import yaml

from evalfleet.cli import main
from tests.support.cluster import ROOT

CHART = ROOT / "helm/evalfleet"
KEDA = {"autoscaling": {"mode": "keda", "keda": {"prometheusAddress": "http://prometheus:9090"}}}


def program(name):
    """Its path. The test is skipped if there is none."""
    found = shutil.which(name) or shutil.which(name, path=ROOT / ".tools/bin")
    return found or pytest.skip(f"{name} is not installed: `make deploy-tools` obtains it")


def run(name, *arguments, stdin=None, **variables):
    return subprocess.run(
        [program(name), *map(str, arguments)],
        input=stdin,
        capture_output=True,
        text=True,
        env=os.environ | {"KUBECONFIG": os.devnull} | variables,
    )


def output(name, *arguments, **how):
    done = run(name, *arguments, **how)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def _template(release, chart=CHART):
    return "helm", "template", release, chart, "--namespace=lab", "--values=-"


def render(values=None, release="evalfleet", chart=CHART):
    """The objects, by kind and name."""
    text = output(*_template(release, chart), stdin=json.dumps(values or {}))
    listed = [item for item in yaml.safe_load_all(text) if item]
    objects = {(item["kind"], item["metadata"]["name"]): item for item in listed}
    assert len(objects) == len(listed), "two objects have one name"
    return objects


def refusal(values, *flags):
    done = run(*_template("evalfleet"), *flags, stdin=json.dumps(values))
    assert done.returncode != 0
    return done.stderr


def workloads(objects):
    return [
        item for (kind, _), item in objects.items() if kind in ("Deployment", "StatefulSet", "Pod")
    ]


def template_of(item):
    return item if item["kind"] == "Pod" else item["spec"]["template"]


def pod_of(item):
    return template_of(item)["spec"]


def egress_of(objects):
    """The ports that evaluators may reach on any host."""
    rules = objects["NetworkPolicy", "evalfleet-evaluator"]["spec"]["egress"]
    ports = [port for rule in rules if "to" not in rule for port in rule["ports"]]
    return {(port["port"], port.get("protocol", "TCP")) for port in ports}


def variables_of(item):
    return {entry["name"]: entry.get("value") for entry in pod_of(item)["containers"][0]["env"]}


def assert_each_variable_is_read(objects):
    for item in workloads(objects):
        if command := main.commands.get(pod_of(item)["containers"][0]["args"][0]):
            given = {name for name in variables_of(item) if name.startswith("EVALFLEET_")}
            assert given <= {parameter.envvar for parameter in command.params}
        else:
            assert item["kind"] == "StatefulSet"
