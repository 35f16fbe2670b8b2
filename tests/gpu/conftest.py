import pytest

import evalfleet as ef
from tests.gpu.device import DEVICE
from tests.torch_engine.modules import MODULES


@pytest.fixture(scope="package")
def gpu_fleet():
    """Two workers that share one device."""
    with ef.local(workers=2, env_modules=[MODULES], device=f"{DEVICE}:0") as fleet:
        yield fleet
