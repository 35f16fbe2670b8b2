"""Today's environment for an id that an agent was trained on."""

import re

_MUJOCO = (
    "Ant|HalfCheetah|Hopper|Humanoid|HumanoidStandup|InvertedDoublePendulum|InvertedPendulum"
    "|Reacher|Swimmer|Walker2d"
)
# The nearest version that still runs, which is not always the newest.
_SUCCESSORS = {
    f"({_MUJOCO})-v[23]": 4,
    "(Pusher)-v[24]": 5,  # v4 does not run on MuJoCo 3.
    "(BipedalWalker|BipedalWalkerHardcore|LunarLander|LunarLanderContinuous)-v2": 3,
    "(CarRacing)-v[012]": 3,
    "(CliffWalking|FrozenLake|FrozenLake8x8|Pendulum)-v0": 1,
    r"(Fetch(?:PickAndPlace|Push|Reach|Slide)(?:Dense)?)-v[123]": 4,
    r"(Panda\w+)-v[12]": 3,
}
# The places of the velocities, which the Zoo's own `NoVel` ids hide.
_VELOCITIES = {
    "CartPole": [1, 3],
    "LunarLander": [2, 3, 5],
    "LunarLanderContinuous": [2, 3, 5],
    "MountainCar": [1],
    "MountainCarContinuous": [1],
    "Pendulum": [2],
}


def successor(env_id: str) -> str:
    """The id itself, unless it is retired."""
    for pattern, version in _SUCCESSORS.items():
        if found := re.fullmatch(pattern, env_id):
            return f"{found[1]}-v{version}"
    return env_id


def velocities(env_id: str) -> list[int] | None:
    return _VELOCITIES.get(env_id.partition("-")[0])


def with_velocities(env_id: str) -> str:
    plain = env_id.replace("NoVel-", "-")
    return plain if velocities(plain) else env_id


def is_atari(env_id: str) -> bool:
    return bool(re.match(r"ALE/|\w+(NoFrameskip|Deterministic)-v", env_id))
