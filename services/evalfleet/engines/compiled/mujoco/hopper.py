"""Hopper-v5: paid for speed and for staying upright, charged for effort."""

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

DT, FORWARD, EFFORT, ALIVE, FALL_ENDS, HIDE_X = range(6)
STATE_RANGE, Z_RANGE, ANGLE_RANGE = 6, 8, 10


@inline
def _within(world: World, bounds: int, value: float) -> bool:
    return bool(world.constants[bounds] < value < world.constants[bounds + 1])


@inline
def advance(world: World) -> tuple[float, bool]:
    qpos, qvel, c = array(world, QPOS), array(world, QVEL), world.constants
    before = qpos[0]
    simulate(world)
    healthy = _within(world, Z_RANGE, qpos[1]) and _within(world, ANGLE_RANGE, qpos[2])
    for value in qpos[2:]:
        healthy &= _within(world, STATE_RANGE, value)
    for value in qvel:
        healthy &= _within(world, STATE_RANGE, value)
    pay = c[FORWARD] * ((qpos[0] - before) / c[DT]) + (c[ALIVE] if healthy else 0.0)
    return pay - effort(world, c[EFFORT]), not healthy and c[FALL_ENDS] != 0


@inline
def observe(world: World) -> None:
    place = show(world, 0, array(world, QPOS)[int(world.constants[HIDE_X]) :], math.inf)
    show(world, place, array(world, QVEL), 10.0)


DYNAMICS = from_task(
    "hopper_v5:HopperEnv",
    advance=advance,
    observe=observe,
    constants=[
        "forward_reward_weight",
        "ctrl_cost_weight",
        "healthy_reward",
        "terminate_when_unhealthy",
        "exclude_current_positions_from_observation",
        "healthy_state_range",
        "healthy_z_range",
        "healthy_angle_range",
    ],
)
