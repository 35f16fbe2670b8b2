"""What an operator adds to the pods, and where they keep their data."""

import json
import re

import pytest
import yaml

from tests.chart.rendering import (
    assert_each_variable_is_read,
    egress_of,
    pod_of,
    refusal,
    render,
    template_of,
    variables_of,
    workloads,
)
from tests.support.cluster import ROOT

PARTS = {
    "scheduler": ("Deployment", "evalfleet-scheduler"),
    "poolDefaults": ("Deployment", "evalfleet-pool-cpu"),
    "autoscaling": ("Deployment", "evalfleet-autoscaler"),
    "redis": ("StatefulSet", "evalfleet-redis"),
}
STORE_USERS = PARTS["scheduler"], PARTS["poolDefaults"]


def hooks(name):
    return {
        "env": [{"name": name, "value": "1000000"}],
        "envFrom": [{"configMapRef": {"name": name}}],
        "volumes": [{"name": name, "emptyDir": {}}],
        "volumeMounts": [{"name": name, "mountPath": f"/opt/{name}"}],
        "initContainers": [{"name": name, "image": "tools"}],
        "podLabels": {name: "yes"},
        "podAnnotations": {name: "{{ text }}\n: 0123"},
        "priorityClassName": name,
        "serviceAccountName": name,
    }


def assert_has_lists_and_maps(item, name):
    given, pod, metadata = hooks(name), pod_of(item), template_of(item)["metadata"]
    container = pod["containers"][0]
    for key in ("env", "envFrom", "volumeMounts"):
        assert given[key][0] in container[key]
    assert given["volumes"][0] in pod["volumes"]
    locked_down = given["initContainers"][0] | {"securityContext": container["securityContext"]}
    assert locked_down in pod["initContainers"]
    assert metadata["labels"].items() > given["podLabels"].items()
    assert metadata["annotations"].items() >= given["podAnnotations"].items()


def mounts_of(item):
    return {mount["mountPath"]: mount for mount in pod_of(item)["containers"][0]["volumeMounts"]}


def test_every_pod_gets_the_common_hooks_but_the_autoscaler_keeps_its_account():
    objects = render({"allPods": hooks("all")})
    assert len(workloads(objects)) == 5
    for item in workloads(objects):
        assert_has_lists_and_maps(item, "all")
        assert pod_of(item)["priorityClassName"] == "all"
        own = item["metadata"]["name"] == "evalfleet-autoscaler"
        assert pod_of(item)["serviceAccountName"] == ("evalfleet-autoscaler" if own else "all")
    assert objects["Pod", "evalfleet-test"]["metadata"]["annotations"]["helm.sh/hook"] == "test"


def test_a_parts_hooks_add_to_the_common_ones_and_reach_no_other_part():
    objects = render({"allPods": hooks("all")} | {part: hooks(part.lower()) for part in PARTS})
    for part, key in PARTS.items():
        item, pod = objects[key], pod_of(objects[key])
        assert_has_lists_and_maps(item, "all")
        assert_has_lists_and_maps(item, part.lower())
        assert [each["name"] for each in pod["initContainers"]] == ["all", part.lower()]
        assert pod["priorityClassName"] == pod["serviceAccountName"] == part.lower()
        assert set(template_of(item)["metadata"]["labels"]) - set(
            item["spec"]["selector"]["matchLabels"]
        ) == {"all", part.lower()}
    assert objects["RoleBinding", "evalfleet-autoscaler"]["subjects"][0]["name"] == "autoscaling"
    assert "ServiceAccount" not in {kind for kind, _ in objects}


def test_an_entry_replaces_the_charts_own_and_a_security_context_is_kept():
    given = {
        "env": [{"name": "EVALFLEET_GRACE", "value": "0.5"}],
        "volumes": [{"name": "tmp", "emptyDir": {"sizeLimit": "1Gi"}}],
        "volumeMounts": [{"name": "tmp", "mountPath": "/dev/shm"}],
        "initContainers": [{"name": "a", "image": "b", "securityContext": {"runAsUser": 7}}],
    }
    pod = pod_of(render({"pools": {"cpu": given}})[PARTS["poolDefaults"]])
    lists = pod | pod["containers"][0]
    for name, (entry,) in given.items():
        key = "mountPath" if name == "volumeMounts" else "name"
        assert [each for each in lists[name] if each[key] == entry[key]] == [entry]


def test_s3_and_its_credentials_go_to_schedulers_and_evaluators_alone():
    blobs = {"url": "s3://lab/fleet", "existingSecret": "s3-keys", "port": 9000}
    objects = render({"blobs": blobs, "allPods": {"envFrom": hooks("all")["envFrom"]}})
    for key in STORE_USERS:
        assert variables_of(objects[key])["EVALFLEET_BLOBS"] == "s3://lab/fleet"
        sources = pod_of(objects[key])["containers"][0]["envFrom"]
        assert sources == [{"secretRef": {"name": "s3-keys"}}, {"configMapRef": {"name": "all"}}]
    assert json.dumps(list(objects.values())).count("s3-keys") == 2
    assert (9000, "TCP") in egress_of(objects)
    assert_each_variable_is_read(objects)


def test_evaluators_only_read_a_shared_volume_of_blobs():
    objects = render({"blobs": {"existingClaim": "shared"}})
    for key, read_only in zip(STORE_USERS, (None, True), strict=True):
        assert variables_of(objects[key])["EVALFLEET_BLOBS"] == "file:///blobs"
        assert mounts_of(objects[key])["/blobs"].get("readOnly") == read_only
    assert egress_of(objects) == egress_of(render())


def test_evaluators_may_reach_an_external_redis_and_its_sentinels():
    objects = render({"redis": {"external": {"existingSecret": "theirs"}}})
    assert egress_of(objects) - egress_of(render()) == {(6379, "TCP"), (26379, "TCP")}


def test_with_mutual_tls_each_caller_has_a_certificate_and_no_servers_key():
    objects = render({"tls": {"enabled": True, "mutual": True}})
    assert_each_variable_is_read(objects)
    assert variables_of(objects[PARTS["scheduler"]])["EVALFLEET_TLS_CLIENT_CA"] == "/tls/ca.crt"
    words = pod_of(objects[PARTS["redis"]])["containers"][0]["args"]
    assert words[words.index("--tls-auth-clients") + 1] == "yes"
    for key in (PARTS["poolDefaults"], PARTS["autoscaling"], ("Pod", "evalfleet-test")):
        assert variables_of(objects[key])["EVALFLEET_TLS_KEY"] == "/client-tls/tls.key"
        volumes = {volume["name"]: volume for volume in pod_of(objects[key])["volumes"]}
        assert volumes["client-tls"]["secret"]["secretName"] == "evalfleet-client-tls"
        assert [item["key"] for item in volumes["tls"]["secret"]["items"]] == ["ca.crt"]
    assert "ca.key" not in objects["Secret", "evalfleet-client-tls"]["data"]


def test_mutual_tls_can_use_existing_secrets_alone():
    tls = {"enabled": True, "mutual": True, "existingSecret": "a", "existingClientSecret": "caller"}
    objects = render({"tls": tls, "existingSecret": "tokens"})
    assert "Secret" not in {kind for kind, _ in objects}
    assert '"secretName": "caller"' in json.dumps(objects[PARTS["poolDefaults"]])


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"allPods": {"podLabel": {}}}, "podLabel"),
        ({"redis": {"env": [{"value": "1"}]}}, "/redis/env/0"),
        ({"scheduler": {"podAnnotations": {"a": 1}}}, "/scheduler/podAnnotations/a"),
        ({"allPods": {"podLabels": {"app.kubernetes.io/name": "x"}}}, "got app.kubernetes.io/name"),
        ({"tls": {"mutual": True}}, "tls.enabled: expected true"),
        ({"tls": {"existingClientSecret": "a"}}, "tls.mutual: expected true"),
        (
            {"tls": {"enabled": True, "mutual": True, "existingSecret": "a"}},
            "tls.existingClientSecret: expected",
        ),
        ({"blobs": {"url": "/data"}}, "/blobs/url"),
        ({"blobs": {"url": "s3://a", "existingClaim": "b"}}, "blobs: expected url or"),
        ({"blobs": {"existingSecret": "a"}}, "blobs.url: expected"),
    ],
)
def test_a_wrong_value_is_refused_by_name(values, named):
    assert named in refusal(values)


@pytest.mark.parametrize(
    "page", ["deploy-on-kubernetes", "fit-the-chart-to-a-cluster", "monitor-a-service"]
)
def test_the_values_in_the_manual_are_accepted(page):
    text = (ROOT / f"docs/how-to/{page}.md").read_text()
    examples = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)
    assert examples
    for example in examples:
        assert render(yaml.safe_load(example))
