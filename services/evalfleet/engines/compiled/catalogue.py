"""The environments that have a compiled form. Each is imported when a job first names it."""

import importlib

from evalfleet.engines.compiled.dynamics import Dynamics
from evalfleet.engines.engine import StandsAside

MODULES = {
    "Acrobot-v1": "classic.acrobot",
    "CartPole-v1": "classic.cartpole",
    "MountainCar-v0": "classic.mountain_car",
    "MountainCarContinuous-v0": "classic.mountain_car_continuous",
    "Pendulum-v1": "classic.pendulum",
    "HalfCheetah-v5": "mujoco.half_cheetah",
    "Hopper-v5": "mujoco.hopper",
}


def covers(env_id: str) -> bool:
    return env_id in MODULES


def dynamics_of(env_id: str) -> Dynamics:
    if not covers(env_id):
        raise StandsAside(f"it has no compiled form. These have: {', '.join(MODULES)}")
    dynamics: Dynamics = importlib.import_module(f"{__package__}.{MODULES[env_id]}").DYNAMICS
    return dynamics
