"""Ant-v5: paid for speed and for staying upright, charged for effort and for hard contacts."""

import math

from evalfleet.engines.compiled.dynamics import World
from evalfleet.engines.compiled.foreign import array
from evalfleet.engines.compiled.mujoco.physics import (
    CFRC_EXT,
    QPOS,
    QVEL,
    XPOS,
    find_contact_forces,
    simulate,
)
from evalfleet.engines.compiled.mujoco.task import effort, from_task, show, squares
from evalfleet.jit import inline

DT, FORWARD, EFFORT, CONTACT, ALIVE, FALL_ENDS, HIDE_XY, SHOW_FORCES = range(8)
LOWEST, HIGHEST, LEAST_FORCE, MOST_FORCE = range(8, 12)
TORSO_X = 3


@inline
def advance(world: World) -> tuple[float, bool]:
    qpos, xpos, c = array(world, QPOS), array(world, XPOS), world.constants
    before = xpos[TORSO_X]
    simulate(world)
    find_contact_forces(world)
    finite = math.isfinite(squares(qpos) + squares(array(world, QVEL)))
    healthy = finite and c[LOWEST] <= qpos[2] <= c[HIGHEST]
    pay = c[FORWARD] * ((xpos[TORSO_X] - before) / c[DT]) + (c[ALIVE] if healthy else 0.0)
    contact = c[CONTACT] * squares(array(world, CFRC_EXT), c[LEAST_FORCE], c[MOST_FORCE])
    return pay - (effort(world, c[EFFORT]) + contact), not healthy and c[FALL_ENDS] != 0


@inline
def observe(world: World) -> None:
    c = world.constants
    place = show(world, 0, array(world, QPOS)[2 if c[HIDE_XY] else 0 :])
    place = show(world, place, array(world, QVEL))
    if c[SHOW_FORCES]:
        show(world, place, array(world, CFRC_EXT)[6:], c[LEAST_FORCE], c[MOST_FORCE])


DYNAMICS = from_task(
    "ant_v5:AntEnv",
    advance=advance,
    observe=observe,
    constants=[
        "forward_reward_weight",
        "ctrl_cost_weight",
        "contact_cost_weight",
        "healthy_reward",
        "terminate_when_unhealthy",
        "exclude_current_positions_from_observation",
        "include_cfrc_ext_in_observation",
        "healthy_z_range",
        "contact_force_range",
    ],
    reach=0.7,
)
