"""Puts a job's wrappers around an environment."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium.wrappers
import numpy as np

from evalfleet.envs.time_feature import TimeFeature
from evalfleet.envs.wrapper_registry import REGISTERED
from evalfleet.spec import checks, plain_json
from evalfleet.spec.environment import EnvWrapper
from evalfleet.spec.errors import InvalidJobError

# Each takes one inner step for a step, and leaves the episode's end as it is or sets a time limit.
STEP_FOR_STEP = (
    *("ClipAction", "ClipReward", "FlattenObservation", "FrameStackObservation", "RescaleAction"),
    *("TimeAwareObservation", "TimeFeature", "TimeLimit"),
)
# All of Gymnasium's that take plain arguments, and open no file and no window.
_OTHERS = (
    *("AddRenderObservation", "AddWhiteNoise", "AtariPreprocessing", "Autoreset"),
    *("DelayObservation", "DiscretizeAction", "DiscretizeObservation", "DtypeObservation"),
    *("FilterObservation", "GrayscaleObservation", "MaxAndSkipObservation"),
    *("NormalizeObservation", "NormalizeReward", "ObstructView", "OrderEnforcing"),
    *("PassiveEnvChecker", "RecordEpisodeStatistics", "RenderCollection", "RepeatAction"),
    *("RescaleObservation", "ReshapeObservation", "ResizeObservation", "StickyAction"),
)
_BUILT_IN = {
    name: getattr(gymnasium.wrappers, name)
    for name in (*STEP_FOR_STEP, *_OTHERS)
    if hasattr(gymnasium.wrappers, name)
} | {"TimeFeature": TimeFeature}

# A file or a flag has only lists, and these arguments must be arrays or tuples.
_ARRAYS = {"min_action", "max_action", "min_obs", "max_obs", "padding_type"}
_TUPLES = {"shape", "screen_size", "bins", "repeat_action_duration"}


def wrap(env: Any, wrappers: Sequence[EnvWrapper]) -> Any:
    for wrapper in wrappers:
        factory, arguments = find(wrapper.name), plain_json.from_json(wrapper.arguments_json)
        try:
            if wrapper.name not in REGISTERED:
                arguments = {name: _as_taken(name, value) for name, value in arguments.items()}
            env = factory(env, **arguments)
        except Exception as error:
            why = f"{type(error).__name__}: {error}"
            raise InvalidJobError(
                f"wrappers[{wrapper.name!r}] could not be built: {why}"
            ) from error
    return env


def find(name: str) -> Callable[..., Any]:
    known = _BUILT_IN | REGISTERED
    checks.known_keys("wrapper", [name], sorted(known))
    factory: Callable[..., Any] = known[name]
    return factory


def first_not_step_for_step(wrappers: Sequence[EnvWrapper]) -> str | None:
    names = (wrapper.name for wrapper in wrappers)
    return next((name for name in names if name in REGISTERED or name not in STEP_FOR_STEP), None)


def _as_taken(name: str, value: object) -> object:
    if name == "dtype":
        return np.dtype(str(value)).type
    if not isinstance(value, list | tuple):
        return value
    return (
        np.array(value, np.float32)
        if name in _ARRAYS
        else tuple(value)
        if name in _TUPLES
        else value
    )
