"""The tenants file goes from a Secret to the schedulers, and to no other pod."""

import json

import pytest

import evalfleet as ef
from evalfleet.autoscaler import read_pools
from evalfleet.autoscaler.sizing import ScalingTimes, Sizer
from tests.chart.rendering import (
    assert_each_variable_is_read,
    pod_of,
    refusal,
    render,
    variables_of,
    workloads,
)
from tests.support.waiting import eventually

TENANTS = {"tenants": {"existingSecret": "teams", "key": "lab.json"}}


@pytest.fixture(scope="module")
def objects():
    return render(TENANTS | {"pools": {"big": {}}})


def test_only_the_schedulers_have_the_file_and_in_a_volume_that_follows_edits(objects):
    assert_each_variable_is_read(objects)
    (scheduler,) = (item for item in workloads(objects) if "teams" in json.dumps(item))
    assert scheduler["metadata"]["name"] == "evalfleet-scheduler"
    secret = {"secretName": "teams", "items": [{"key": "lab.json", "path": "tenants.json"}]}
    assert {"name": "tenants", "secret": secret} in pod_of(scheduler)["volumes"]
    # Kubernetes never updates a mount that has a subPath.
    mount = {"name": "tenants", "mountPath": "/tenants", "readOnly": True}
    assert mount in pod_of(scheduler)["containers"][0]["volumeMounts"]
    assert variables_of(scheduler)["EVALFLEET_TENANTS"] == "/tenants/tenants.json"


def project(volume, token):
    """As the kubelet does: the file is a link through `..data`, and only that link is replaced."""
    (version := volume / f"..{token}").mkdir(parents=True)
    (version / "tenants.json").write_text(json.dumps({"vision": {"tokens": [token]}}))
    (volume / "..data_tmp").symlink_to(version.name)
    (volume / "..data_tmp").replace(volume / "..data")


def test_the_autoscaler_sees_a_teams_job_and_the_scheduler_an_edit(objects, cluster, tmp_path):
    project(volume := tmp_path / "tenants", "first")
    (volume / "tenants.json").symlink_to("..data/tenants.json")
    rendered = variables_of(objects["Deployment", "evalfleet-scheduler"])
    variables = {
        "EVALFLEET_POOL": rendered["EVALFLEET_POOL"],
        "EVALFLEET_TENANTS": str(volume / "tenants.json"),
        "EVALFLEET_CLIENT_TOKEN": "for-clients",
        "EVALFLEET_EVALUATOR_TOKEN": "for-evaluators",
    }
    scheduler = cluster.add_scheduler(variables=variables)
    job = cluster.connect(token="first").submit("CartPole-v1", ef.MLP(), [0] * 10, pool="big")

    described = objects["ConfigMap", "evalfleet-autoscaler"]["data"]["pools.json"]
    (tmp_path / "pools.json").write_text(described)
    status, times = cluster.connect(token="for-clients").status(), ScalingTimes(10, 300)
    pools = read_pools(tmp_path / "pools.json")
    assert {p.name: Sizer(p, times).pods(status, 0, 0) for p in pools} == {"big": 1, "cpu": 0}

    project(volume, "second")
    eventually(lambda: scheduler.logged("tenants file read again"))
    assert cluster.connect(token="second").job(job.id).cancel()
    with pytest.raises(ef.AccessDeniedError):
        cluster.connect(token="first").status()


def test_the_file_may_share_a_secret_of_which_other_pods_take_single_keys():
    tls = {"enabled": True, "existingSecret": "teams"}
    assert render(TENANTS | {"existingSecret": "teams", "tls": tls})


def variable(name, value):
    return TENANTS | {"scheduler": {"env": [{"name": name, "value": value}]}}


def volume(part, **more):
    return TENANTS | {part: {"volumes": [{"name": "v", "secret": {"secretName": "teams", **more}}]}}


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"tenants": {"key": "lab.json"}}, "tenants.existingSecret: expected a Secret, since"),
        ({"tenants": {"existingSecret": "teams", "key": "a/b"}}, "key"),
        (variable("EVALFLEET_EVALUATOR_TOKEN", ""), "EVALFLEET_EVALUATOR_TOKEN, got none"),
        (variable("EVALFLEET_POOL", "cpu2, big"), "expected the pool cpu in"),
        (
            TENANTS | {"blobs": {"url": "s3://bucket", "existingSecret": "teams"}},
            "the evaluator container also has in envFrom",
        ),
        (volume("autoscaling"), "the autoscaler container also has as the volume v"),
        (volume("redis", items=[{"key": "lab.json", "path": "a"}]), "the redis container"),
    ],
)
def test_values_that_cannot_work_with_tenants_are_refused(values, named):
    assert named in refusal(values)
