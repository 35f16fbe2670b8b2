"""What a score depends on, and which scores may be compared."""

import contextlib
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, is_dataclass
from importlib import metadata
from typing import Any

from evalfleet.code.modules import Modules
from evalfleet.spec.agent import TrainedAgent
from evalfleet.spec.options import EPISODE_OPTIONS
from evalfleet.v1 import policy_pb2
from evalfleet.wire import records

_LIBRARIES = ("evalfleet", "gymnasium", "numpy", "mujoco", "box2d", "ale-py", "onnxruntime")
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


def shaping(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that shape an episode, as plain data."""
    given = {name: options[name] for name in EPISODE_OPTIONS if options.get(name) is not None}
    return dict(json.loads(_json(given)))


def task_of(env: str, options: Mapping[str, Any]) -> str:
    """Gives such a name as `Pendulum-v1 env_kwargs={"g":9.0}`, for the options of `shaping`."""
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
    digest = hashlib.sha256(_json([env, decisive, repr(files), played_by]).encode())
    digest.update(records.encode(agent.policy, policy_pb2.Policy()).SerializeToString())
    digest.update(agent.weights.tobytes())
    return digest.hexdigest()


def _json(value: object) -> str:
    def plain(item: Any) -> object:
        return asdict(item) if is_dataclass(item) and not isinstance(item, type) else item.tolist()

    return json.dumps(value, default=plain, sort_keys=True, separators=(",", ":"))
