"""The environments that have a compiled form. Each is imported when a job first names it."""

from pkgutil import resolve_name

from evalfleet.envs.compiled.custom import dynamics as custom
from evalfleet.envs.compiled.custom.registration import registered
from evalfleet.envs.compiled.dynamics import Dynamics

BUILT_IN = {
    "Acrobot-v1": "classic.acrobot:DYNAMICS",
    "CartPole-v1": "classic.cartpole:DYNAMICS",
    "MountainCar-v0": "classic.mountain_car:DYNAMICS",
    "MountainCarContinuous-v0": "classic.mountain_car_continuous:DYNAMICS",
    "Pendulum-v1": "classic.pendulum:DYNAMICS",
    "Ant-v5": "mujoco.ant:V5",
    "HalfCheetah-v5": "mujoco.running:HALF_CHEETAH",
    "Hopper-v5": "mujoco.walking:HOPPER",
    "Humanoid-v5": "mujoco.humanoid:V5",
    "HumanoidStandup-v5": "mujoco.humanoid_standup:V5",
    "InvertedDoublePendulum-v5": "mujoco.inverted_double_pendulum:V5",
    "InvertedPendulum-v5": "mujoco.inverted_pendulum:V5",
    "Pusher-v5": "mujoco.pusher:DYNAMICS",
    "Reacher-v5": "mujoco.reacher:V5",
    "Swimmer-v5": "mujoco.running:SWIMMER",
    "Walker2d-v5": "mujoco.walking:WALKER",
    "Ant-v4": "mujoco.ant:V4",
    "HalfCheetah-v4": "mujoco.running:HALF_CHEETAH_V4",
    "Hopper-v4": "mujoco.walking:HOPPER_V4",
    "Humanoid-v4": "mujoco.humanoid:V4",
    "HumanoidStandup-v4": "mujoco.humanoid_standup:V4",
    "InvertedDoublePendulum-v4": "mujoco.inverted_double_pendulum:V4",
    "InvertedPendulum-v4": "mujoco.inverted_pendulum:V4",
    "Reacher-v4": "mujoco.reacher:V4",
    "Swimmer-v4": "mujoco.running:SWIMMER_V4",
    "Walker2d-v4": "mujoco.walking:WALKER_V4",
}


def dynamics_of(env_id: str) -> Dynamics | None:
    if own := registered().get(env_id):
        return custom.dynamics_of(own)
    return resolve_name(f"{__package__}.{BUILT_IN[env_id]}") if env_id in BUILT_IN else None
