"""Puts a job's wrappers around an environment."""

from collections.abc import Callable, Sequence
from functools import partial
from pkgutil import resolve_name
from typing import Any

import gymnasium.wrappers
import numpy as np

from evalfleet.envs.atari_wrapper import AtariWrapper
from evalfleet.envs.frame_stack import VecFrameStack
from evalfleet.envs.time_feature import TimeFeature
from evalfleet.envs.wrapper_registry import GYMNASIUM, MINIGRID, REGISTERED
from evalfleet.envs.zoo_wrappers import (
    ActionNoise,
    ActionSmoothing,
    EndOnSuccess,
    FrameSkip,
    History,
    JoinKeys,
    MaskObservation,
    PadObservation,
)
from evalfleet.spec import checks, plain_json
from evalfleet.spec.environment import EnvWrapper
from evalfleet.spec.errors import InvalidJobError

# Each takes one inner step for a step, and leaves the episode's end as it is or sets a time limit.
STEP_FOR_STEP = (
    *("ClipAction", "ClipReward", "FlattenObservation", "FrameStackObservation", "PadObservation"),
    *("RescaleAction", "TimeAwareObservation", "TimeFeature", "TimeLimit", "VecFrameStack"),
)
_OWN = (
    *(ActionNoise, ActionSmoothing, AtariWrapper, EndOnSuccess, FrameSkip, History, JoinKeys),
    *(MaskObservation, PadObservation, TimeFeature, VecFrameStack),
)


def _of_minigrid(name: str, env: Any, **arguments: Any) -> Any:
    return resolve_name(f"minigrid.wrappers:{name}")(env, **arguments)


_BUILT_IN: dict[str, Callable[..., Any]] = {
    **{name: one for name in GYMNASIUM if (one := getattr(gymnasium.wrappers, name, None))},
    **{name: partial(_of_minigrid, name) for name in MINIGRID},
    **{one.__name__: one for one in _OWN},
}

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
