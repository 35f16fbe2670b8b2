"""What an environment's compiled form consists of."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from evalfleet.jit.cache import named_after
from evalfleet.jit.routines import Routine, record

Doubles = NDArray[np.float64]


class World(NamedTuple):
    """Environments side by side. The last dimension of a 2-D array is the lane."""

    constants: Doubles
    addresses: NDArray[np.int64]  # of a simulator's functions and data
    state: Doubles
    actions: Doubles
    observations: Doubles
    rewards: Doubles
    terminated: NDArray[np.bool_]
    info: Doubles


_ROW, _TABLE = types.float64[::1], types.float64[:, ::1]
WORLD = record(World, _ROW, types.int64[::1], *[_TABLE] * 3, _ROW, types.boolean[::1], _TABLE)


class Equations(NamedTuple):
    """One lane's dynamics, in scalar code that compiles for any processor."""

    advance: Callable[[World, int], tuple[float, bool]]
    observe: Callable[[World, int], None]


class Task(NamedTuple):
    """A MuJoCo task's reward and observation, for a world of one lane on either simulator."""

    advance: Callable[[World], tuple[float, bool]]
    observe: Callable[[World], None]


@dataclass(frozen=True, kw_only=True)
class Dynamics:
    """One environment, compiled. Each `env` below is the unwrapped Gymnasium instance.

    Attributes:
        entry_point: The class that this models, as the registry names it.
        options: The `env_kwargs` that it models.
        info: The names in a step's `info`, in the order of `World.info`. None if they are unknown.
        constants: Reads `World.constants` from `env`.
        addresses: Reads `World.addresses` from `env`.
        state_of: Reads the state of `env`, which has just been reset.
        starts: From `(n,)` seeds, the `(n, size)` states of resets with no options, only sooner.
        scatter: Puts `env` in a random state, beyond the reach of a random policy, and gives it.
        begin: The kernel that readies a lane whose state has been set, and observes it.
        step: The kernel that steps every lane.
        wide: Whether several lanes can run at once.
        equations: What `step` is made of, if that calls no simulator. A GPU can run these.
        task: What `step` is made of, if that calls MuJoCo. MuJoCo Warp can run this.
    """

    entry_point: str
    options: frozenset[str] = frozenset()
    info: tuple[str, ...] | None = ()
    constants: Callable[[Any], Sequence[float]] = lambda env: ()
    addresses: Callable[[Any], Sequence[int]] = lambda env: ()
    state_of: Callable[[Any], Doubles]
    starts: Callable[[NDArray[np.int64]], Doubles] | None = None
    scatter: Callable[[Any, np.random.Generator], Doubles]
    begin: Routine
    step: Routine
    wide: bool
    equations: Equations | None = None
    task: Task | None = None


def kernel_for(task: Callable[..., Any], function: Callable[..., None]) -> Routine:
    """A closure over `task`, of a world and perhaps a lane, with a cache file of its own."""
    lane = [types.int64] * (function.__code__.co_argcount - 1)
    return Routine(named_after(function, task), WORLD, *lane)
