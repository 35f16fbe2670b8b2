"""The environments that have a compiled form. Each is imported when a job first names it."""

import importlib

from evalfleet.engines import forms
from evalfleet.engines.compiled import custom
from evalfleet.engines.compiled.dynamics import Dynamics
from evalfleet.engines.engine import StandsAside

MODULES = {
    "Acrobot-v1": "classic.acrobot",
    "CartPole-v1": "classic.cartpole",
    "MountainCar-v0": "classic.mountain_car",
    "MountainCarContinuous-v0": "classic.mountain_car_continuous",
    "Pendulum-v1": "classic.pendulum",
    "Ant-v5": "mujoco.ant",
    "HalfCheetah-v5": "mujoco.half_cheetah",
    "Hopper-v5": "mujoco.hopper",
    "Humanoid-v5": "mujoco.humanoid",
    "InvertedDoublePendulum-v5": "mujoco.inverted_double_pendulum",
    "InvertedPendulum-v5": "mujoco.inverted_pendulum",
    "Reacher-v5": "mujoco.reacher",
    "Swimmer-v5": "mujoco.swimmer",
    "Walker2d-v5": "mujoco.walker2d",
}


def covers(env_id: str) -> bool:
    return env_id in MODULES or env_id in forms.registered()


def dynamics_of(env_id: str) -> Dynamics:
    own = forms.registered()
    if env_id in own:
        return custom.dynamics_of(own[env_id])
    if env_id not in MODULES:
        raise StandsAside(f"it has no compiled form. These have: {', '.join([*own, *MODULES])}")
    dynamics: Dynamics = importlib.import_module(f"{__package__}.{MODULES[env_id]}").DYNAMICS
    return dynamics
