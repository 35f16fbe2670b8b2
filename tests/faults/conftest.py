import contextlib
import itertools

import pytest

import evalfleet as ef
from tests.support.cluster import HAZARDS, Cluster
from tests.support.stage import STAGED, Stage


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path / "stage")


@pytest.fixture(scope="module", params=["local", "service"])
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def start_fleet(backend, tmp_path_factory):
    """Starts a fleet with one worker, and with the settings of `local()`, on each back end."""

    @contextlib.contextmanager
    def start(**settings):
        if backend == "local":
            with ef.local(1, [HAZARDS], **settings) as fleet:
                yield fleet
            return
        flags = [(f"--{name.replace('_', '-')}", value) for name, value in settings.items()]
        with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
            cluster.add_scheduler(*STAGED)
            evaluator = cluster.add_evaluator(*itertools.chain(*flags))
            yield cluster.connect()
            assert evaluator.popen.poll() is None, "the evaluator did not survive"

    return start


@pytest.fixture(scope="module")
def fleet(start_fleet):
    with start_fleet(worker_memory=500 * 10**6) as fleet:
        yield fleet
