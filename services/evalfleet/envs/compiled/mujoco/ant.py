"""Ant: paid for speed and for staying upright, charged for effort and for hard contacts.

In v4 it neither sees nor pays for contacts unless it is asked to.
"""

import math

from evalfleet.envs.compiled.dynamics import Doubles, World
from evalfleet.envs.compiled.foreign import array
from evalfleet.envs.compiled.mujoco.physics import (
    CFRC_EXT,
    QPOS,
    QVEL,
    XPOS,
    find_contact_forces,
    simulate,
)
from evalfleet.envs.compiled.mujoco.task import (
    PLANAR_INFO,
    PLANAR_MOTION,
    effort,
    from_task,
    is_finite,
    report,
    show,
    squares,
)
from evalfleet.jit import inline

DT, EFFORT, CONTACT, ALIVE, FALL_ENDS, HIDE_XY, LOWEST, HIGHEST, LEAST_FORCE, MOST_FORCE = range(10)
FORWARD, SHOW_FORCES, HIDDEN_FORCES, MAIN_BODY = range(10, 14)
_CONSTANTS = [
    *("ctrl_cost_weight", "contact_cost_weight", "healthy_reward", "terminate_when_unhealthy"),
    *("exclude_current_positions_from_observation", "healthy_z_range", "contact_force_range"),
]


@inline
def _move(world: World, body: Doubles) -> tuple[float, float, bool]:
    """Gives the body's speed along x and along y, and whether the ant is healthy."""
    c, x, y = world.constants, body[0], body[1]
    simulate(world)
    healthy = is_finite(world) and c[LOWEST] <= array(world, QPOS)[2] <= c[HIGHEST]
    return (body[0] - x) / c[DT], (body[1] - y) / c[DT], healthy


@inline
def _contact_cost(world: World) -> float:
    c = world.constants
    find_contact_forces(world)
    return float(c[CONTACT] * squares(array(world, CFRC_EXT), c[LEAST_FORCE], c[MOST_FORCE]))


@inline
def advance(world: World) -> tuple[float, bool]:
    qpos, c = array(world, QPOS), world.constants
    speed, drift, healthy = _move(world, array(world, XPOS)[3 * int(c[MAIN_BODY]) :])
    pay, alive, cost = c[FORWARD] * speed, c[ALIVE] if healthy else 0.0, effort(world, c[EFFORT])
    contact, distance = _contact_cost(world), math.hypot(qpos[0], qpos[1])
    report(world, (qpos[0], qpos[1], distance, speed, drift, pay, alive, -cost, -contact))
    return pay + alive - (cost + contact), not healthy and c[FALL_ENDS] != 0


@inline
def advance_v4(world: World) -> tuple[float, bool]:
    c = world.constants
    torso = array(world, XPOS)[3 * int(c[MAIN_BODY]) :]
    speed, drift, healthy = _move(world, torso)
    alive = c[ALIVE] if healthy or c[FALL_ENDS] else 0.0
    cost = reported_cost = effort(world, c[EFFORT])
    if c[SHOW_FORCES]:
        reported_cost = _contact_cost(world)
        cost += reported_cost
    distance = math.hypot(torso[0], torso[1])
    report(world, (torso[0], torso[1], distance, speed, drift, speed, speed, alive, -reported_cost))
    return speed + alive - cost, not healthy and c[FALL_ENDS] != 0


@inline
def observe(world: World) -> None:
    c = world.constants
    place = show(world, 0, array(world, QPOS)[2 if c[HIDE_XY] else 0 :])
    place = show(world, place, array(world, QVEL))
    if c[SHOW_FORCES]:
        forces = array(world, CFRC_EXT)[int(c[HIDDEN_FORCES]) :]
        show(world, place, forces, c[LEAST_FORCE], c[MOST_FORCE])


V5 = from_task(
    "ant_v5:AntEnv",
    advance=advance,
    observe=observe,
    constants=[*_CONSTANTS, "forward_reward_weight", "include_cfrc_ext_in_observation", 6],
    from_model=lambda env: [env.model.body(env._main_body).id],
    options=["reset_noise_scale", "main_body"],
    info=PLANAR_INFO,
    reach=0.7,
)
V4 = from_task(
    "ant_v4:AntEnv",
    advance=advance_v4,
    observe=observe,
    constants=[*_CONSTANTS, 1, "use_contact_forces", 0],
    from_model=lambda env: [env.model.body("torso").id],
    info=[*PLANAR_MOTION, "reward_forward", "forward_reward", "reward_survive", "reward_ctrl"],
    reach=0.7,
)
