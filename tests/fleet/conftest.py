import pytest

from tests.support.stage import Stage


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path / "stage")
