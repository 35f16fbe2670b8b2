"""From the first release's chart and source to today's, and on to pools of fixed size."""

import numpy as np
import pytest

import evalfleet as ef
from tests.cluster.release import RELEASED_IMAGE, Release, soon
from tests.cluster.slow_job import SlowJob, assert_same_bits
from tests.support.cluster import ROOT

RELEASED_CHART = ROOT / "build/cluster/released/helm/evalfleet"
VALUES = {
    "scheduler": {"replicas": 1},
    "pools": {
        "cpu": {
            "workers": 1,
            "minReplicas": 2,
            "maxReplicas": 2,
            "graceSeconds": 3,
            "envModules": ["dawdler"],
            # Only the released image has the first folder.
            "env": [{"name": "PYTHONPATH", "value": "/opt/released:/envs"}],
            "volumes": [{"name": "envs", "configMap": {"name": "envs"}}],
            "volumeMounts": [{"name": "envs", "mountPath": "/envs"}],
        }
    },
}


@pytest.fixture(scope="module")
def old(namespace):
    if not RELEASED_CHART.exists():
        pytest.skip("the first release is not unpacked: that needs commit 5702443 in the history")
    release = Release(namespace, "old", VALUES)
    try:
        release.install_or_upgrade(chart=RELEASED_CHART, image=RELEASED_IMAGE)
        yield release
    finally:
        namespace.helm("uninstall", release.name, check=False)


def test_an_upgrade_from_the_first_release_keeps_models_results_and_a_running_job(namespace, old):
    token = namespace.secret("old-evalfleet")["client-token"]
    where = "python", "-c", "import evalfleet; print(evalfleet.__file__)"
    shown = namespace.kubectl("exec", old.pod_names("scheduler")[0], "--", *where)
    assert shown.stdout.startswith("/opt/released/")
    with namespace.tunnel("old-evalfleet") as address, ef.connect(address, token=token) as fleet:
        row = np.random.default_rng(0).standard_normal(2)
        version = fleet.publish("kept", ef.MLP(), row)
        finished = fleet.submit("test/Dawdler-v0", ef.MLP(), row, episodes=4)
        result = finished.result()
        slow = SlowJob(old, fleet, candidates=40, episodes=100, pause=0.5)
        slow.wait_for_progress()
        old_pods = old.pod_ids("scheduler", "evaluator", "autoscaler")

        old.install_or_upgrade("--reuse-values")

        soon(lambda: old_pods.isdisjoint(old.pod_ids("scheduler", "evaluator", "autoscaler")))
        slow.finish_and_compare()
        assert_same_bits(fleet.job(finished.id).result(), result)
        assert_same_bits(fleet.evaluate("test/Dawdler-v0", f"kept@{version}", episodes=4), result)


def test_a_pool_that_another_has_scaled_can_be_given_a_fixed_size(namespace, old):
    pool = "deployment/old-evalfleet-pool-cpu"
    fixed = "--set=autoscaling.mode=none,pools.cpu.replicas=0"
    old.install_or_upgrade(fixed)
    soon(lambda: not old.pods("autoscaler"))

    # Kubernetes gives the field to whoever scales only if it has an owner already, as now.
    namespace.kubectl("scale", pool, "--replicas=1")
    managers = namespace.get(pool, "--show-managed-fields")["metadata"]["managedFields"]
    assert "scale" in [manager.get("subresource") for manager in managers]
    old.install_or_upgrade(fixed)
    assert namespace.get(pool)["spec"]["replicas"] == 0
