"""HalfCheetah-v5: paid for speed, charged for effort, and never terminated."""

import math

from evalfleet.engines.compiled.dynamics import World
from evalfleet.engines.compiled.mujoco.physics import (
    QPOS,
    QVEL,
    array,
    effort,
    from_task,
    show,
    simulate,
)
from evalfleet.jit import inline

DT, FORWARD, EFFORT, HIDE_X = range(4)


@inline
def advance(world: World) -> tuple[float, bool]:
    qpos, c = array(world, QPOS), world.constants
    before = qpos[0]
    simulate(world)
    return c[FORWARD] * ((qpos[0] - before) / c[DT]) - effort(world, c[EFFORT]), False


@inline
def observe(world: World) -> None:
    place = show(world, 0, array(world, QPOS)[int(world.constants[HIDE_X]) :], math.inf)
    show(world, place, array(world, QVEL), math.inf)


DYNAMICS = from_task(
    "half_cheetah_v5:HalfCheetahEnv",
    advance=advance,
    observe=observe,
    constants=[
        "forward_reward_weight",
        "ctrl_cost_weight",
        "exclude_current_positions_from_observation",
    ],
)
