"""What a score depends on, and which scores may be compared."""

import contextlib
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any

from evalfleet.code.modules import Modules
from evalfleet.envs.packages import PACKAGES
from evalfleet.spec.agent import TrainedAgent, as_noted
from evalfleet.v1 import policy_pb2
from evalfleet.wire import records

_LIBRARIES = (
    *("evalfleet", "gymnasium", "numpy", "mujoco", "box2d", "ale-py", "onnxruntime", "pybullet"),
    *("opencv-python", "opencv-python-headless", *(package for _, package in PACKAGES.values())),
)
# These change what an agent sees or how it acts, and leave the problem as it was.
_AGENTS_OWN = re.compile(
    r"(?<!Mask)(?<!Delay)Observation|Obs(Wrapper)?$|TimeFeature|Frame(Stack|Skip)"
    r"|History|JoinKeys|^Atari|(Clip|Rescale)Action"
)
# Where the episodes run, and how long they may take, changes no return.
_FREE = ("pool", "episode_timeout")


def software(env_modules: Sequence[str]) -> dict[str, str]:
    """The releases that play episodes on this machine, and the content of the user's modules."""
    found = {"env_modules": Modules(env_modules).pack().digest} if env_modules else {}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def task_of(env: str, options: Mapping[str, Any]) -> str:
    """Gives such a name as `Pendulum-v1 env_kwargs={"g":9.0}`, for the options of `as_noted`."""
    wrappers = [
        wrapper
        for wrapper in options.get("wrappers", ())
        if not _AGENTS_OWN.search(wrapper if isinstance(wrapper, str) else wrapper[0])
    ]
    own = {name: options.get(name) for name in ("env_kwargs", "reset_options", "max_steps")}
    own["wrappers"] = wrappers
    return " ".join([env, *(f"{name}={_json(value)}" for name, value in own.items() if value)])


def key(agent: TrainedAgent, env: str, options: Mapping[str, Any], played_by: object) -> str:
    """Equal for jobs that must give equal returns, whatever their files are called."""
    files: list[object] = []
    if options.get("env_kwargs"):
        from evalfleet.envs.files import fingerprint, possible_paths  # Brings in Gymnasium.

        files = [*fingerprint(possible_paths(options["env_kwargs"])).values()]
    decisive = {name: value for name, value in options.items() if name not in _FREE}
    decisive |= as_noted(options)
    digest = hashlib.sha256(_json([env, decisive, repr(files), played_by]).encode())
    digest.update(records.encode(agent.policy, policy_pb2.Policy()).SerializeToString())
    digest.update(agent.weights.tobytes())
    return digest.hexdigest()


def _json(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))
