"""These tests install the chart on a real cluster: see docs/how-to/deploy-on-kubernetes.md."""

import contextlib
import json
from pathlib import Path

import pytest

import evalfleet as ef
from tests.cluster.release import CONTEXT, IMAGE, PATIENCE, TEAMS, Namespace, Release
from tests.cluster.slow_job import SlowJob

HERE = Path(__file__).parent
PREPARED = {"name": "prepared", "mountPath": "/prepared"}
VALUES = {
    "tenants": {"existingSecret": "teams"},
    "tls": {"enabled": True, "mutual": True},
    "allPods": {
        "env": [{"name": "TEAM", "value": "lab"}],
        "envFrom": [{"secretRef": {"name": "extra"}}],
        "volumes": [{"name": "prepared", "emptyDir": {}}],
        "volumeMounts": [PREPARED],
        "initContainers": [
            {
                "name": "prepare",
                "image": IMAGE,
                "command": ["touch", "/prepared/file"],
                "volumeMounts": [PREPARED],
            }
        ],
        "podLabels": {"team": "lab"},
        "podAnnotations": {"example.com/owner": "lab"},
        "serviceAccountName": "lab",
    },
    "autoscaling": {"targetSeconds": 2, "cooldownSeconds": 5, "markIdlePods": True},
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
        namespace.kubectl("create", "configmap", "envs", f"--from-file={HERE / 'dawdler.py'}")
        yield namespace


@pytest.fixture(scope="session")
def release(namespace):
    namespace.add_secret("extra", {"LICENCE": "granted"})
    namespace.add_secret("teams", {"tenants.json": json.dumps(TEAMS)})
    namespace.kubectl("create", "serviceaccount", "lab")
    release = Release(namespace, "evalfleet", VALUES)
    try:
        release.install_or_upgrade()
        yield release
    finally:
        namespace.helm("uninstall", release.name, check=False)  # Its admission policy would stay.


@pytest.fixture(scope="session")
def tls(release, tmp_path_factory):
    """A client's files, as arguments for `connect`."""
    folder = tmp_path_factory.mktemp("tls")
    for name, text in release.namespace.secret("evalfleet-client-tls").items():
        (folder / name).write_text(text)
    names = {"tls_ca": "ca.crt", "tls_cert": "tls.crt", "tls_key": "tls.key"}
    return {argument: folder / name for argument, name in names.items()}


@pytest.fixture(scope="session")
def address(release):
    with release.namespace.tunnel("evalfleet") as address:
        yield address


@pytest.fixture(scope="session")
def fleet(release, address, tls):
    token = release.namespace.secret("evalfleet")["client-token"]
    with ef.connect(address, token=token, **tls) as fleet:
        yield fleet


@pytest.fixture
def connect(address, tls):
    """Gives a client that has this token."""
    with contextlib.ExitStack() as stack:
        yield lambda token: stack.enter_context(ef.connect(address, token=token, **tls))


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
