import json
import re
import tomllib
from pathlib import Path

import pytest
import yaml

from evalfleet.autoscaler import Pool, read_pools
from tests.chart.rendering import (
    CHART,
    KEDA,
    assert_each_variable_is_read,
    output,
    pod_of,
    program,
    refusal,
    render,
    variables_of,
    workloads,
)
from tests.support.cluster import ROOT

GPU_POOL = {
    "gpus": 2,
    "gpuResource": "nvidia.com/gpu.shared",
    "workers": 6,
    "runtimeClassName": "nvidia",
    "nodeSelector": {"card": "big"},
    "tolerations": [{"key": "gpu", "operator": "Exists"}],
    "envModules": ["mine", "yours"],
    "graceSeconds": 0,
}
EVERYTHING = {
    "allowCode": True,
    "tenants": {"existingSecret": "teams"},
    "image": {"pullSecrets": ["registry"]},
    "tls": {"enabled": True},
    "scheduler": {"allowEnvKwargs": ["xml_file"]},
    "pools": {"gpu": GPU_POOL},
    "monitoring": {
        "labels": {"release": "prometheus"},
        **{part: {"enabled": True} for part in ("serviceMonitor", "alerts", "dashboard")},
    },
}


@pytest.fixture(scope="module")
def everything():
    return render(EVERYTHING)


@pytest.mark.parametrize("values", [{}, EVERYTHING, KEDA], ids=["defaults", "everything", "keda"])
def test_helm_lint_passes(values, tmp_path):
    (tmp_path / "values.json").write_text(json.dumps(values))
    output("helm", "lint", "--strict", CHART, "--values", tmp_path / "values.json")


def test_k8s_is_what_the_chart_renders():
    rendered = output(
        ROOT / "scripts/render-manifests", PATH=f"{Path(program('helm')).parent}:/bin:/usr/bin"
    )
    committed = (ROOT / "k8s/evalfleet.yaml").read_text()
    assert list(yaml.safe_load_all(committed)) == list(yaml.safe_load_all(rendered)), (
        "make manifests"
    )
    assert "kind: Secret" not in committed


def test_the_chart_and_compose_name_this_release_of_the_package():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    for name in ("compose.yaml", "Dockerfile", "example/Dockerfile"):
        tags = re.findall(r"[ =]evalfleet:(\d[\d.]*)", (ROOT / "docker" / name).read_text())
        assert set(tags) == {version}


def test_each_variable_is_one_that_its_command_reads(everything):
    assert_each_variable_is_read(everything)


def test_every_pod_is_locked_down(everything):
    assert len(workloads(everything)) == 6
    for item in workloads(everything):
        pod = pod_of(item)
        assert pod["securityContext"]["runAsNonRoot"] is True
        assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        assert pod["imagePullSecrets"] == [{"name": "registry"}]
        needs_token = item["metadata"]["name"] == "evalfleet-autoscaler"
        assert pod.get("automountServiceAccountToken", True) == needs_token
        for container in pod["containers"]:
            assert container["securityContext"] == {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            }


def test_an_evaluator_sees_neither_the_client_token_nor_a_private_key(everything):
    text = json.dumps(everything["Deployment", "evalfleet-pool-cpu"])
    assert "ca.crt" in text
    assert not re.search(r"client-token|(tls|ca)\.key", text)


def test_code_is_allowed_only_by_its_switch(everything):
    def allowing(objects):
        return {
            item["metadata"]["name"]: value
            for item in workloads(objects)
            if (value := variables_of(item).get("EVALFLEET_ALLOW_CODE"))
        }

    names = "evalfleet-scheduler", "evalfleet-pool-cpu", "evalfleet-pool-gpu"
    assert allowing(everything) == dict.fromkeys(names, "true")
    assert allowing(render()) == {}
    assert "allowCode" in refusal({"allowCode": "false"})  # A template takes that text for true.


def test_an_evaluator_has_a_temporary_folder_to_unpack_modules_in(everything):
    pod = pod_of(everything["Deployment", "evalfleet-pool-cpu"])
    assert {"name": "tmp", "mountPath": "/tmp"} in pod["containers"][0]["volumeMounts"]
    assert {"name": "tmp", "emptyDir": {}} in pod["volumes"]


def test_a_pool_gets_its_own_settings_and_the_defaults(everything):
    gpu, cpu = (everything["Deployment", f"evalfleet-pool-{name}"] for name in ("gpu", "cpu"))
    container = pod_of(gpu)["containers"][0]
    assert container["image"].endswith("-gpu")
    assert container["resources"]["limits"] == {"nvidia.com/gpu.shared": 2, "memory": "4Gi"}
    for key in ("runtimeClassName", "nodeSelector", "tolerations"):
        assert pod_of(gpu)[key] == GPU_POOL[key]
        assert key not in pod_of(cpu)
    wanted = {
        "POOL": "gpu",
        "DEVICE": "cuda",
        "WORKERS": "6",
        "ENV_MODULE": "mine,yours",
        "GRACE": "0",
    }
    assert {name: variables_of(gpu)[f"EVALFLEET_{name}"] for name in wanted} == wanted
    assert pod_of(cpu)["containers"][0]["resources"]["limits"] == {"memory": "4Gi"}
    assert "EVALFLEET_DEVICE" not in variables_of(cpu)
    assert (
        pod_of(cpu)["terminationGracePeriodSeconds"]
        >= int(variables_of(cpu)["EVALFLEET_GRACE"]) + 5
    )


def test_the_autoscaler_can_read_the_pools_that_it_is_given(everything, tmp_path):
    path = tmp_path / "pools.json"
    path.write_text(everything["ConfigMap", "evalfleet-autoscaler"]["data"]["pools.json"])
    assert read_pools(path) == [
        Pool("cpu", "evalfleet-pool-cpu", 2, 0, 8),
        Pool("gpu", "evalfleet-pool-gpu", 6, 0, 8),
    ]


@pytest.mark.parametrize(
    ("values", "replicas", "scaler"),
    [
        ({}, None, {"Role"}),
        (KEDA, None, {"ScaledObject"}),
        ({"autoscaling": {"mode": "none"}}, 1, set()),
    ],
)
def test_one_party_owns_the_size_of_a_pool(values, replicas, scaler):
    objects = render(values)
    assert objects["Deployment", "evalfleet-pool-cpu"]["spec"].get("replicas") == replicas
    assert {kind for kind, _ in objects} & {"Role", "ScaledObject"} == scaler


@pytest.mark.parametrize(
    ("limit", "half"), [("4Gi", 2**31), ("1.5Gi", 3 * 2**28), ("500M", 25 * 10**7)]
)
def test_redis_stays_within_half_its_limit_and_loses_nothing(limit, half):
    objects = render({"redis": {"resources": {"limits": {"memory": limit}}}})
    words = pod_of(objects["StatefulSet", "evalfleet-redis"])["containers"][0]["args"]
    flags = dict(zip(words[::2], words[1::2], strict=True))
    assert flags["--maxmemory"] == str(half)
    assert flags["--maxmemory-policy"] == "noeviction"
    assert (flags["--appendonly"], flags["--appendfsync"]) == ("yes", "always")


def test_redis_without_persistence_claims_no_volume():
    redis = render({"redis": {"persistence": {"enabled": False}}})["StatefulSet", "evalfleet-redis"]
    assert "volumeClaimTemplates" not in redis["spec"]
    assert {"name": "data", "emptyDir": {}} in pod_of(redis)["volumes"]


def test_existing_secrets_and_an_external_redis_replace_the_charts_own():
    objects = render(
        {
            "existingSecret": "tokens",
            "tls": {"enabled": True, "existingSecret": "certificate"},
            "redis": {"external": {"existingSecret": "theirs", "port": 6380}},
        }
    )
    assert not {kind for kind, _ in objects} & {"Secret", "StatefulSet"}
    assert {"ports": [{"port": 6380}]} in objects["NetworkPolicy", "evalfleet-evaluator"]["spec"][
        "egress"
    ]
    text = json.dumps(objects["Deployment", "evalfleet-scheduler"])
    assert all(f'"{name}"' in text for name in ("tokens", "certificate", "theirs"))


def test_only_listed_clients_and_the_release_may_call_the_schedulers():
    lab = {"namespaceSelector": {"matchLabels": {"team": "lab"}}}
    policy = render({"networkPolicy": {"clients": [lab]}})["NetworkPolicy", "evalfleet-scheduler"]
    own, listed = policy["spec"]["ingress"][0]["from"]
    assert own["podSelector"]["matchLabels"]["app.kubernetes.io/instance"] == "evalfleet"
    assert listed == lab


def test_the_platform_may_assign_the_user():
    for item in workloads(render({"podSecurityContext": None})):
        assert pod_of(item)["securityContext"]["runAsNonRoot"] is True
        assert "runAsUser" not in pod_of(item)["securityContext"]


def test_the_longest_names_fit_and_stay_distinct():
    pools = {"pools": {"p" * 39 + ending: {} for ending in "12"}}
    names = [set(render(pools | KEDA, release="r" * 52 + ending)) for ending in "12"]
    assert names[0].isdisjoint(names[1])
    longest = {"Service": 63, "StatefulSet": 52, "ScaledObject": 54}
    assert all(len(name) <= longest.get(kind, 253) for kind, name in names[0])


def test_a_release_alerts_on_its_own_metrics_alone(everything):
    rule = everything["PrometheusRule", "evalfleet"]
    assert rule["metadata"]["labels"]["release"] == "prometheus"
    for alert in rule["spec"]["groups"][0]["rules"]:
        assert alert["expr"].count("evalfleet_") == alert["expr"].count('fleet="lab/evalfleet"') > 0
    relabelling = everything["ServiceMonitor", "evalfleet"]["spec"]["endpoints"][0]["relabelings"]
    assert relabelling[0]["replacement"] == "lab/evalfleet"


def test_the_dashboard_reaches_its_config_map_unchanged(everything):
    shipped = everything["ConfigMap", "evalfleet-dashboard"]["data"]["evalfleet.json"]
    assert shipped == (CHART / "files/dashboard.json").read_text()


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"schedulers": {}}, "schedulers"),
        ({"pools": {"cpu": {"worker": 2}}}, "worker"),
        ({"pools": {"cpu": {"workers": 0}}}, "workers"),
        ({"pools": {"Big_Pool": {}}}, "Big_Pool"),
        ({"pools": {"cpu": None}}, "pools: expected at least one"),
        ({"pools": {"cpu": {"minReplicas": 9}}}, "pools.cpu.minReplicas: expected at most"),
        ({"autoscaling": {"mode": "hpa"}}, "mode"),
        ({"autoscaling": {"mode": "keda"}}, "prometheusAddress: expected a URL"),
        ({"redis": {"resources": {"limits": None}}}, "redis.resources.limits.memory: expected"),
    ],
)
def test_a_wrong_value_is_refused_by_name(values, named):
    assert named in refusal(values)
