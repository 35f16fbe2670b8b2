import os
import signal

import hypothesis
import pytest

import evalfleet as ef
import tests.support.envs  # noqa: F401  # For tests that play them in this process.
from tests.support.cluster import ENVS, Cluster
from tests.support.slow import slow_entries

for name in [name for name in os.environ if name.startswith("EVALFLEET_")]:
    if not name.startswith("EVALFLEET_TEST_"):
        del os.environ[name]

hypothesis.settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("repeatable")

# A run that a shell puts in the background ignores Ctrl-C, and its child processes inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects by marker.
def pytest_collection_modifyitems(items):
    slow = set(slow_entries())
    for item in items:
        whole = {(path, "") for path in (item.path, *item.path.parents)}
        if slow & {(item.path, item.originalname), *whole}:
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def cluster(tmp_path):
    """A Redis of the test's own, to add schedulers and evaluators to."""
    with Cluster(tmp_path) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """A cluster with two workers, for tests that leave it as they found it."""
    with Cluster(tmp_path_factory.mktemp("service")) as cluster:
        cluster.add_scheduler()
        cluster.add_evaluator(workers=2)
        yield cluster


@pytest.fixture(scope="session")
def code_service(tmp_path_factory):
    """The same, with --allow-code."""
    with Cluster(tmp_path_factory.mktemp("code-service")) as cluster:
        cluster.add_scheduler("--allow-code")
        cluster.add_evaluator("--allow-code", workers=2)
        yield cluster


@pytest.fixture(scope="session", params=["local", "service"])
def code_fleet(request):
    """Each back end in turn, for jobs that carry code."""
    if request.param == "local":
        return request.getfixturevalue("local_fleet")
    return request.getfixturevalue("code_service").connect()


@pytest.fixture(scope="session")
def local_fleet():
    with ef.local(workers=2, env_modules=[ENVS]) as fleet:
        yield fleet


@pytest.fixture(scope="session")
def service_fleet(service):
    return service.connect()


@pytest.fixture(scope="session", params=["local", "service"])
def fleet(request):
    """Each back end in turn."""
    return request.getfixturevalue(f"{request.param}_fleet")


@pytest.fixture(scope="session")
def inline_fleet():
    """Runs episodes in the test's own process, where it can register and watch environments."""
    with ef.local(workers=0, env_modules=[ENVS]) as fleet:
        yield fleet
