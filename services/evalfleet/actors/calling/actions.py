"""Checks what a user's policy returns. An action that passes is handed on untouched."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from evalfleet.actors.calling.actor import BadAction
from evalfleet.spec import checks

Check = Callable[[Any], Any]

_FEW = 64  # For so few values, Python's own sum is quicker than NumPy's.


def checker(space: Any) -> Check:
    """The function gives the action back, or raises BadAction. A Box's bounds are not checked."""
    if isinstance(space, spaces.Discrete):
        return _of_choice(space)
    if isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        return _of_array(space)
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return _of_parts(space)
    return lambda action: action


def _of_choice(space: Any) -> Check:
    low, stop = int(space.start), int(space.start + space.n)
    usual = {int, np.int64, np.int32}

    def check(action: Any) -> Any:
        if type(action) in usual and low <= action < stop:
            return action
        value = _numbers(space, action).item()
        if value % 1 or not low <= value < stop:
            raise _bad(space, action)
        return action

    return check


def _of_array(space: Any) -> Check:
    shape = space.shape
    short = shape if len(shape) == 1 and shape[0] <= _FEW else None

    def check(action: Any) -> Any:
        is_usual = type(action) is np.ndarray and action.shape == short and action.dtype.kind == "f"
        if not is_usual or math.isnan(sum(action.tolist())):
            _numbers(space, action)
        return action

    return check


def _of_parts(space: Any) -> Check:
    is_dict = isinstance(space, spaces.Dict)
    parts = space.spaces.items() if is_dict else enumerate(space.spaces)
    of_part = {key: checker(part) for key, part in parts}

    def check(action: Any) -> Any:
        if is_dict:
            fits = isinstance(action, Mapping) and action.keys() == of_part.keys()
        else:
            fits = isinstance(action, tuple | list | np.ndarray) and len(action) == len(of_part)
        if not fits:
            raise _bad(space, action)
        for key, check_part in of_part.items():
            check_part(action[key])
        return action

    return check


def _numbers(space: Any, action: Any) -> Any:
    try:
        values = np.asarray(action)
    except (TypeError, ValueError, RuntimeError) as error:
        raise BadAction(f"{_bad(space, action)}: {error}") from None
    if values.dtype.kind not in "biuf":
        raise _bad(space, action)
    if values.shape != space.shape:
        raise BadAction(
            f"the policy's action: expected shape {space.shape}, as in {space}, "
            f"got shape {values.shape}"
        )
    if np.isnan(values).any():
        raise BadAction(f"the policy's output is NaN: it returned {action!r:.200}")
    return values


def _bad(space: Any, action: Any) -> BadAction:
    return BadAction(str(checks.invalid("the policy's action", f"one of {space}", action)))
