"""Compiles an operator's two functions, anew in each process: no cache could know all they read."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from gymnasium import spaces
from numba import types
from numpy.typing import NDArray

from evalfleet.envs.compiled.custom.registration import CustomDynamics
from evalfleet.jit.errors import refusal
from evalfleet.spec.errors import Unsupported

# Places in the outputs.
REWARD, TERMINATED, OBSERVATION = range(3)


class Functions(NamedTuple):
    """C functions of pointers to the record, the action and the outputs. An error gives NaN."""

    advance: Any
    observe: Any


def compile_form(
    form: CustomDynamics, record: NDArray[np.void], actions: Any, observations: Any
) -> Functions:
    """Raises Unsupported unless both compile for records like this one, and run on this one."""
    if not isinstance(observations, spaces.Box):
        raise Unsupported(f"a compiled form observes a Box, not {observations}")
    size, rounded = spaces.flatdim(observations), np.dtype(observations.dtype).type
    read_action, action = _action_reader(actions)
    env_type, outcome = numba.from_dtype(record.dtype), types.Tuple((types.float64, types.boolean))
    advance = _jit("advance", form.advance, outcome(env_type, numba.typeof(action)))
    observe = _jit("observe", form.observe, (env_type,))

    seen = np.asarray(_attempt("observe", observe, record[0]))
    if seen.dtype.kind not in "biuf":
        raise Unsupported(f"its form's observe gives {seen.tolist()!r}, not numbers")
    if seen.size != size:
        raise Unsupported(f"its form's observe gives {seen.size} values, and the space has {size}")
    _attempt("advance", advance, record[0], action)

    def advance_at(env: Any, action: Any, outputs: Any) -> None:
        try:
            outcome = advance(numba.carray(env, 1)[0], read_action(action))
            outputs[REWARD], outputs[TERMINATED] = outcome
        except Exception:
            outputs[REWARD] = math.nan

    def observe_at(env: Any, action: Any, outputs: Any) -> None:
        try:
            values = np.asarray(observe(numba.carray(env, 1)[0])).ravel()
        except Exception:
            outputs[OBSERVATION] = math.nan
            return
        for k in range(size):
            outputs[OBSERVATION + k] = rounded(values[k]) if len(values) == size else math.nan

    doubles = types.CPointer(types.float64)
    as_c = numba.cfunc(types.void(types.CPointer(env_type), doubles, doubles))
    return Functions(as_c(advance_at), as_c(observe_at))


def _action_reader(space: Any) -> tuple[Callable[[Any], Any], Any]:
    """A function from the policy's doubles to an action, and one such action."""
    if isinstance(space, spaces.Discrete):
        return numba.njit(lambda doubles: int(doubles[0])), int(space.start)
    if not isinstance(space, spaces.Box) or space.dtype not in ("f4", "f8") or not space.shape:
        raise Unsupported(f"a compiled form acts in a Discrete or a Box of floats, not {space}")
    shape, precision = space.shape, np.dtype(space.dtype).type
    reader = numba.njit(lambda doubles: numba.carray(doubles, shape).astype(precision))
    return reader, np.zeros(shape).clip(space.low, space.high).astype(precision)


def _jit(role: str, function: Callable[..., Any], signature: Any) -> Any:
    try:
        return numba.njit([signature], error_model="numpy", boundscheck=True)(function)
    except KeyError as name:  # How Numba says that a record has no such field.
        raise Unsupported(
            f"its form's {role} uses the attribute {name}, which is not in state or constants"
        ) from None
    except Exception as error:
        why = refusal(error, function)
        raise Unsupported(f"its form's {role} does not compile: {why}") from None


def _attempt(role: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        raise Unsupported(f"its form's {role} raised {type(error).__name__}: {error}") from None
