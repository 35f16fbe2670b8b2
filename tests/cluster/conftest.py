"""These tests install the chart on a real cluster: see docs/how-to/deploy-on-kubernetes.md."""

from pathlib import Path

import pytest

import evalfleet as ef
from tests.cluster.release import CONTEXT, PATIENCE, Namespace, Release
from tests.cluster.slow_job import SlowJob

HERE = Path(__file__).parent
VALUES = {
    "tls": {"enabled": True},
    "autoscaling": {"targetSeconds": 2, "cooldownSeconds": 5},
    "pools": {
        "cpu": {
            "workers": 1,
            "maxReplicas": 2,
            "graceSeconds": 3,
            "sharedMemory": "64Mi",
            "envModules": ["my_envs", "dawdler"],
            "env": [{"name": "PYTHONPATH", "value": "/opt/envs:/envs"}],
            "volumes": [{"name": "envs", "configMap": {"name": "envs"}}],
            "volumeMounts": [{"name": "envs", "mountPath": "/envs"}],
        }
    },
}


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(HERE):
            why = "EVALFLEET_TEST_CONTEXT does not name a Kubernetes cluster to test on"
            item.add_marker(pytest.mark.skipif(not CONTEXT, reason=why))
            item.add_marker(pytest.mark.timeout(3 * PATIENCE))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (namespace := getattr(item, "funcargs", {}).get("namespace")):
        report.sections.append(("The namespace", namespace.describe()))
    return report


@pytest.fixture(scope="session")
def namespace():
    with Namespace() as namespace:
        yield namespace


@pytest.fixture(scope="session")
def release(namespace):
    namespace.kubectl("create", "configmap", "envs", f"--from-file={HERE / 'dawdler.py'}")
    release = Release(namespace, "evalfleet", VALUES)
    release.install_or_upgrade()
    return release


@pytest.fixture(scope="session")
def authority(release, tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "ca.crt"
    path.write_text(release.namespace.secret("evalfleet-tls")["ca.crt"])
    return path


@pytest.fixture(scope="session")
def address(release):
    with release.namespace.tunnel("evalfleet") as address:
        yield address


@pytest.fixture(scope="session")
def fleet(release, address, authority):
    token = release.namespace.secret("evalfleet")["client-token"]
    with ef.connect(address, token=token, tls_ca=authority) as fleet:
        yield fleet


@pytest.fixture
def slow_job(release, fleet):
    """Starts one. A test that fails leaves no work for the next."""
    started = []

    def start(**how):
        started.append(SlowJob(release, fleet, **how))
        return started[-1]

    yield start
    for slow in started:
        slow.job.cancel()
