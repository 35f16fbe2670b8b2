import pytest

import evalfleet as ef
from tests.compatibility.envs import ENVS


@pytest.fixture(scope="package")
def fleet():
    with ef.local(workers=1, env_modules=[ENVS]) as fleet:
        yield fleet
