"""What a lane does before Warp's step and after it. The same code compiles for a GPU and a CPU."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalfleet.envs.compiled.dynamics import World
from evalfleet.envs.compiled.mujoco.physics import fill_mirror
from evalfleet.jit import inline, kernel
from evalfleet.jit.cache import named_after
from evalfleet.rollout.cuda.steps import Wave, act, keep_score
from evalfleet.rollout.warp.simulator import UNSTABLE

AFTER_RESET = -1  # In place of a round's number


class Physics(NamedTuple):
    """`values`, in float32 with a column for each world, and `flags` are the simulator's.

    `addresses` lead to each lane's mirror. `raised` has the flags as its episode last saw them.
    """

    addresses: NDArray[np.int64]
    values: NDArray[Any]
    flags: NDArray[np.int32]
    raised: NDArray[np.int32]


@inline
def before(
    forward: Any, _: Any, wave: Wave, physics: Physics, lane: int, round_number: int
) -> None:
    act(forward, wave, lane, round_number)


@inline
def after(
    advance: Any, observe: Any, wave: Wave, physics: Physics, lane: int, round_number: int
) -> None:
    every, own = wave.world, slice(lane, lane + 1)
    world = World(
        every.constants,
        physics.addresses[lane],
        physics.values[:, own],
        every.actions[:, own],
        every.observations[:, own],
        every.rewards[own],
        every.terminated[own],
        every.info[:, own],
    )
    physics.raised[lane] = physics.flags[lane]
    if round_number == AFTER_RESET:
        fill_mirror(world)
    else:
        reward, terminated = advance(world)
        reward = math.nan if physics.flags[lane] & UNSTABLE else reward
        keep_score(wave, lane, round_number, reward, terminated)
    observe(world)


@functools.cache
def each_lane(
    on_gpu: bool, step: Callable[..., None], first: Any, second: Any = None
) -> Callable[..., None]:
    """Gives what runs `before` or `after`: for so many lanes, a wave, its physics and a round."""
    if on_gpu:
        from evalfleet.rollout.cuda.kernel import thread_each

        return thread_each(step, first, second)

    def each(lanes: int, wave: Wave, physics: Physics, round_number: int) -> None:
        for lane in range(lanes):
            if not wave.scores.ended[lane]:
                step(first, second, wave, physics, lane, round_number)

    return kernel(named_after(each, step, first))
