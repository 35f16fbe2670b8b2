"""Turns the classes that a run's config names into a job's wrappers."""

import re
from typing import Any

from evalfleet.envs.wrapper_registry import GYMNASIUM, MINIGRID, REGISTERED
from evalfleet.importers.zoo import env_ids
from evalfleet.spec import checks
from evalfleet.spec.errors import CheckpointError

Wrapper = tuple[str, dict[str, Any]]

_ZOO = r"(rl_zoo3|rl_zoo|utils)\.wrappers"
_SB3 = r"stable_baselines3\.common\.[\w.]+"
_GYMNASIUM = r"gym(nasium)?\.wrappers[\w.]*"
# For the modules that each pattern matches: our name for each class.
_NAMES: dict[str, dict[str, str]] = {
    _ZOO: {
        "ActionNoiseWrapper": "ActionNoise",
        "ActionSmoothingWrapper": "ActionSmoothing",
        "DoneOnSuccessWrapper": "EndOnSuccess",
        "FrameSkip": "FrameSkip",
        "HistoryWrapper": "History",
        "HistoryWrapperObsDict": "History",
        "MaskVelocityWrapper": "MaskObservation",
        "TimeFeatureWrapper": "TimeFeature",
        "TruncatedOnSuccessWrapper": "EndOnSuccess",
        "YAMLCompatResizeObservation": "ResizeObservation",
    },
    r"sb3_contrib\.common\.wrappers[\w.]*": {"TimeFeatureWrapper": "TimeFeature"},
    _SB3: {"AtariWrapper": "AtariWrapper", "VecFrameStack": "VecFrameStack"},
    _GYMNASIUM: {name: name for name in GYMNASIUM}
    | {"GrayScaleObservation": "GrayscaleObservation"},
    r"(gym_)?minigrid\.wrappers": {name: name for name in MINIGRID},
}
_CHANGE_NO_RETURN = re.compile(
    rf"{_SB3}\.(Monitor|VecMonitor|VecCheckNan)|{_ZOO}\.DelayedRewardWrapper"
)


def translated(field: str, given: Any, env_id: str) -> list[Wrapper]:
    """`given` is a class's full name, a dict from that to its arguments, or a list of either."""
    wrappers = []
    for entry in given if isinstance(given, list) else [given] if given else []:
        if isinstance(entry, str):
            entry = {entry: {}}
        if not isinstance(entry, dict) or len(entry) != 1:
            raise checks.invalid(field, "a class's name, alone or with its arguments", entry)
        ((path, arguments),) = entry.items()
        if not isinstance(arguments, dict | None):
            raise checks.invalid(f"{field}[{path!r}]", "arguments by name", arguments)
        if not _CHANGE_NO_RETURN.fullmatch(path):
            name = _our_name(field, path)
            wrappers.append((name, _our_arguments(name, dict(arguments or {}), env_id)))
    return wrappers


def _our_name(field: str, path: str) -> str:
    module, _, name = path.rpartition(".")
    for pattern, names in _NAMES.items():
        if re.fullmatch(pattern, module) and name in names:
            return names[name]
    if path in REGISTERED:
        return path
    raise CheckpointError(
        f"{field}: cannot honour the wrapper {path!r:.200}. Register it under that name with "
        "evalfleet.register_wrapper, both here and where the workers run. On the command line, "
        "--wrappers replaces the run's own"
    )


def _our_arguments(name: str, arguments: dict[str, Any], env_id: str) -> dict[str, Any]:
    if name == "AtariWrapper":
        arguments.pop("clip_reward", None)  # A score is made of raw rewards.
    elif name == "ResizeObservation" and isinstance(side := arguments.get("shape"), int):
        arguments["shape"] = [side, side]
    elif name == "MaskObservation":
        if not (places := env_ids.velocities(env_id)):
            raise checks.invalid("MaskVelocityWrapper", "an environment that it knows", env_id)
        arguments["places"] = places
    return arguments
