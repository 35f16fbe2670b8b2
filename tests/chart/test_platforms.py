"""What Helm, KEDA, OpenShift, GKE and a network with IPv6 alone each ask of the chart."""

import json
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml

from tests.chart.rendering import CHART, KEDA, egress_of, refusal, render, variables_of, workloads
from tests.support.cluster import ROOT, clean_environment

MARKING = {"autoscaling": {"markIdlePods": True}}


def test_evaluators_reach_dns_on_openshifts_port_too_and_nothing_else():
    assert egress_of(render()) == {(port, kind) for port in (53, 5353) for kind in ("UDP", "TCP")}


def test_the_charts_addresses_serve_in_a_network_with_ipv6_alone(tmp_path):
    only_ipv6 = 'ip link set lo up && ip address del 127.0.0.1/8 dev lo && exec "$@"'
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", only_ipv6, "sh"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("this needs `unshare`, `ip` and the right to make a network namespace")
    objects = render()
    listen = variables_of(objects["Deployment", "evalfleet-scheduler"])["EVALFLEET_LISTEN"]
    (metrics,) = {variables_of(item).get("EVALFLEET_METRICS") for item in workloads(objects)} - {
        None
    }
    subprocess.run(
        [*isolated, sys.executable, "-m", "tests.chart.ipv6_pod", tmp_path, listen, metrics],
        env=clean_environment(),
        check=True,
    )


def test_the_gpu_image_finds_gkes_driver_and_names_the_cuda_that_it_needs():
    stages = (ROOT / "docker/Dockerfile").read_text().split("\nFROM ")
    (gpu,) = (stage for stage in stages if stage.startswith("runtime AS gpu\n"))
    assert "\nENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64\n" in gpu
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    (major,) = re.findall(r"\[cu(\d+)\]", " ".join(extras["cuda"]))
    assert f'NVIDIA_REQUIRE_CUDA="cuda>={major}.0"' in gpu


def test_a_pool_of_at_most_no_pods_is_kept_from_keda():
    objects = render(KEDA | {"pools": {"off": {"maxReplicas": 0}}})
    assert [name for kind, name in objects if kind == "ScaledObject"] == ["evalfleet-cpu"]
    assert objects["Deployment", "evalfleet-pool-off"]["spec"]["replicas"] == 0
    assert variables_of(objects["Pod", "evalfleet-test"])["EVALFLEET_POOL"] == "cpu"


@pytest.mark.parametrize("values", [{}, MARKING], ids=["by default", "marking idle pods"])
def test_the_autoscaler_may_patch_pods_only_under_an_admission_policy(values):
    objects, marking = render(values), bool(values)
    rules = objects["Role", "evalfleet-autoscaler"]["rules"]
    assert any("pods" in rule["resources"] for rule in rules) == marking
    assert (("ValidatingAdmissionPolicyBinding", "evalfleet-autoscaler.lab") in objects) == marking
    variables = variables_of(objects["Deployment", "evalfleet-autoscaler"])
    assert ("EVALFLEET_NO_MARK_PODS" not in variables) == marking


def test_marking_idle_pods_is_refused_where_there_are_no_admission_policies():
    assert "expected Kubernetes 1.30 or later" in refusal(MARKING, "--kube-version=1.29.3-eks-1")


def test_it_works_as_a_subchart_under_an_alias(tmp_path):
    shutil.copytree(CHART, tmp_path / "charts/evalfleet")
    needs = {"name": "evalfleet", "version": "*", "alias": "fleet", "condition": "fleet.enabled"}
    parent = {"apiVersion": "v2", "name": "lab", "version": "1.0.0", "dependencies": [needs]}
    (tmp_path / "Chart.yaml").write_text(json.dumps(parent))
    own = {"enabled": True, "existingSecret": "tokens", "pools": {"cpu": None, "big": {}}}
    assert render({"global": {"team": "lab"}, "fleet": own}, chart=tmp_path) == render(own)
    assert render({"fleet": {"enabled": False}}, chart=tmp_path) == {}


@pytest.mark.parametrize("values", [MARKING, KEDA], ids=["builtin", "keda"])
def test_a_chart_that_is_not_enabled_makes_nothing(values):
    assert render(values | {"enabled": False, "tls": {"enabled": True}}) == {}


def test_an_upgrade_that_reuses_the_first_releases_values_needs_no_newer_one(tmp_path):
    """With --reuse-values, Helm takes the installed chart's defaults in place of this one's."""
    show = ["git", "-C", ROOT, "show", "5702443:helm/evalfleet/values.yaml"]
    released = subprocess.run(show, capture_output=True, text=True)
    if released.returncode:
        pytest.skip("this checkout lacks commit 5702443")
    assert "blobs" not in yaml.safe_load(released.stdout)
    chart = shutil.copytree(CHART, tmp_path / "evalfleet")
    (chart / "values.yaml").write_text(released.stdout)
    values = {"existingSecret": "tokens", "tls": {"enabled": True, "existingSecret": "theirs"}}
    external = {"external": {"existingSecret": "url"}}
    for more in ({}, {"redis": external, "tenants": {"existingSecret": "teams"}}):
        assert render(values | more, chart=chart) == render(values | more)
