"""Renders the chart with no cluster."""

import json
import os
import shutil
import subprocess

import pytest
import yaml

from tests.support.cluster import ROOT

CHART = ROOT / "helm/evalfleet"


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


def _template(release):
    return "helm", "template", release, CHART, "--namespace=lab", "--values=-"


def render(values=None, release="evalfleet"):
    """The objects, by kind and name."""
    text = output(*_template(release), stdin=json.dumps(values or {}))
    listed = [item for item in yaml.safe_load_all(text) if item]
    objects = {(item["kind"], item["metadata"]["name"]): item for item in listed}
    assert len(objects) == len(listed), "two objects have one name"
    return objects


def refusal(values):
    done = run(*_template("evalfleet"), stdin=json.dumps(values))
    assert done.returncode != 0
    return done.stderr


def pod_of(item):
    return item["spec"] if item["kind"] == "Pod" else item["spec"]["template"]["spec"]


def variables_of(item):
    return {entry["name"]: entry.get("value") for entry in pod_of(item)["containers"][0]["env"]}
