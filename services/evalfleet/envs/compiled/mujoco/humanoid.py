"""Humanoid-v5: paid for speed and for staying upright, charged for effort and hard contacts."""

import math

from evalfleet.envs.compiled.dynamics import World
from evalfleet.envs.compiled.foreign import array
from evalfleet.envs.compiled.mujoco.physics import (
    BODY_MASS,
    CFRC_EXT,
    CINERT,
    CTRL,
    CVEL,
    QFRC_ACTUATOR,
    QPOS,
    QVEL,
    TEN_LENGTH,
    TEN_VELOCITY,
    XIPOS,
    find_contact_forces,
    simulate,
)
from evalfleet.envs.compiled.mujoco.task import (
    PLANAR_INFO,
    from_task,
    report,
    show,
    squares,
    within,
)
from evalfleet.jit import inline
from evalfleet.jit.maths import clip

DT, FORWARD, EFFORT, CONTACT, ALIVE, FALL_ENDS, HIDE_XY = range(7)
SHOW_CINERT, SHOW_CVEL, SHOW_ACTUATORS, SHOW_FORCES, LEAST_COST, MOST_COST, Z_RANGE = range(7, 14)


@inline
def centre(world: World, axis: int) -> float:
    moment, total = 0.0, 0.0
    for body, mass in enumerate(array(world, BODY_MASS)):
        moment += mass * array(world, XIPOS)[3 * body + axis]
        total += mass
    return moment / total


@inline
def advance(world: World) -> tuple[float, bool]:
    qpos, c = array(world, QPOS), world.constants
    x, y = centre(world, 0), centre(world, 1)
    simulate(world)
    find_contact_forces(world)
    healthy = within(world, Z_RANGE, qpos[2])
    speed, drift = (centre(world, 0) - x) / c[DT], (centre(world, 1) - y) / c[DT]
    pay, alive = c[FORWARD] * speed, c[ALIVE] if healthy else 0.0
    contact = clip(c[CONTACT] * squares(array(world, CFRC_EXT)), c[LEAST_COST], c[MOST_COST])
    cost, distance = c[EFFORT] * squares(array(world, CTRL)), math.hypot(qpos[0], qpos[1])
    place = report(world, (qpos[0], qpos[1], distance, speed, drift, pay, alive, -cost, -contact))
    report(world, array(world, TEN_VELOCITY), report(world, array(world, TEN_LENGTH), place))
    return pay + alive - (cost + contact), not healthy and c[FALL_ENDS] != 0


@inline
def observe(world: World) -> None:
    c = world.constants
    place = show(world, 0, array(world, QPOS)[2 if c[HIDE_XY] else 0 :])
    place = show(world, place, array(world, QVEL))
    # The first of each is the world's own, or the free joint's.
    if c[SHOW_CINERT]:
        place = show(world, place, array(world, CINERT)[10:])
    if c[SHOW_CVEL]:
        place = show(world, place, array(world, CVEL)[6:])
    if c[SHOW_ACTUATORS]:
        place = show(world, place, array(world, QFRC_ACTUATOR)[6:])
    if c[SHOW_FORCES]:
        show(world, place, array(world, CFRC_EXT)[6:])


DYNAMICS = from_task(
    "humanoid_v5:HumanoidEnv",
    advance=advance,
    observe=observe,
    constants=[
        "forward_reward_weight",
        "ctrl_cost_weight",
        "contact_cost_weight",
        "healthy_reward",
        "terminate_when_unhealthy",
        "exclude_current_positions_from_observation",
        "include_cinert_in_observation",
        "include_cvel_in_observation",
        "include_qfrc_actuator_in_observation",
        "include_cfrc_ext_in_observation",
        "contact_cost_range",
        "healthy_z_range",
    ],
    info=[*PLANAR_INFO, "tendon_length", "tendon_velocity"],
    reach=0.7,
)
