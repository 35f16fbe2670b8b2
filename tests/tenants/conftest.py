import pytest

from tests.support.cluster import Cluster
from tests.tenants.lab import Lab, team


@pytest.fixture(scope="package")
def lab(tmp_path_factory):
    """Two workers and several teams, for tests that end the jobs that they start."""
    teams = {
        "vision": team("vision", weight=3, allow_code=True),
        "robots": team("robots", allow_code=True),
        "Größe: 1%.": team("odd"),
        "admin": {"operator_tokens": {"olga": "s3cret-operator"}, "allow_code": True},
    }
    with Cluster(tmp_path_factory.mktemp("lab")) as cluster:
        lab = Lab(cluster, teams)
        lab.add_scheduler("--allow-code", "--log-level", "warning", wait=False)
        lab.add_evaluator("--allow-code", workers=2)  # It is ready once the scheduler is.
        yield lab
