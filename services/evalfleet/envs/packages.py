"""Well-known packages that register ids. One is imported only when a job names an id of its own."""

import importlib
import re

from evalfleet.spec.errors import InvalidJobError

# For the ids that each pattern matches: the module, and the package that has it.
PACKAGES = {
    r"\w+Bullet\w*Env-v": ("pybullet_envs_gymnasium", "pybullet-envs-gymnasium"),
    r"(MiniGrid|BabyAI)-": ("minigrid", "minigrid"),
    r"(highway|highway-fast|merge|roundabout|parking|intersection|racetrack)-v": (
        "highway_env",
        "highway-env",
    ),
    r"Panda\w+-v": ("panda_gym", "panda-gym"),
    r"(Fetch|HandReach|HandManipulate)\w*-v": ("gymnasium_robotics", "gymnasium-robotics"),
}


def register(env_id: str) -> None:
    for pattern, (module, package) in PACKAGES.items():
        if re.match(pattern, env_id):
            try:
                importlib.import_module(module)
            except ImportError as error:
                raise InvalidJobError(
                    f"env: {env_id} is not registered. It needs the package {package} where the "
                    f"workers run ({error}), or your own module in env_modules or --env-module."
                ) from None
