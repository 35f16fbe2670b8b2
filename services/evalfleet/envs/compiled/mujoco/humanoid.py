"""Humanoid: paid for speed and for staying upright, charged for effort and, in v5, for contacts."""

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
    PLANAR_MOTION,
    from_task,
    report,
    show,
    squares,
    within,
)
from evalfleet.jit import inline
from evalfleet.jit.maths import clip

DT, HIDE_XY, SHOW_CINERT, SHOW_CVEL, SHOW_ACTUATORS, SHOW_FORCES, HIDE_WORLD = range(7)
FORWARD, EFFORT, ALIVE, FALL_ENDS, Z_RANGE, _, CONTACT, LEAST_COST, MOST_COST = range(7, 16)
_HIDE_XY = "exclude_current_positions_from_observation"
_PARTS = "cinert", "cvel", "qfrc_actuator", "cfrc_ext"
# The constants that `observe` reads.
OBSERVED: list[str | float] = [_HIDE_XY, *(f"include_{x}_in_observation" for x in _PARTS), True]
OBSERVED_V4 = [True, True, True, True, False]  # Those after HIDE_XY
_CONSTANTS = [
    *("forward_reward_weight", "ctrl_cost_weight", "healthy_reward", "terminate_when_unhealthy"),
    "healthy_z_range",
]


@inline
def _centre(world: World, axis: int) -> float:
    moment, total = 0.0, 0.0
    for body, mass in enumerate(array(world, BODY_MASS)):
        moment += mass * array(world, XIPOS)[3 * body + axis]
        total += mass
    return moment / total


@inline
def _move(world: World) -> tuple[float, float, bool]:
    """Gives its speed along x and along y, and whether it is healthy."""
    dt, x, y = world.constants[DT], _centre(world, 0), _centre(world, 1)
    simulate(world)
    find_contact_forces(world)
    healthy = within(world, Z_RANGE, array(world, QPOS)[2])
    return (_centre(world, 0) - x) / dt, (_centre(world, 1) - y) / dt, healthy


@inline
def advance(world: World) -> tuple[float, bool]:
    qpos, c = array(world, QPOS), world.constants
    speed, drift, healthy = _move(world)
    pay, alive = c[FORWARD] * speed, c[ALIVE] if healthy else 0.0
    contact = clip(c[CONTACT] * squares(array(world, CFRC_EXT)), c[LEAST_COST], c[MOST_COST])
    cost, distance = c[EFFORT] * squares(array(world, CTRL)), math.hypot(qpos[0], qpos[1])
    place = report(world, (qpos[0], qpos[1], distance, speed, drift, pay, alive, -cost, -contact))
    report_tendons(world, place)
    return pay + alive - (cost + contact), not healthy and c[FALL_ENDS] != 0


@inline
def advance_v4(world: World) -> tuple[float, bool]:
    speed, drift, healthy = _move(world)
    c, x, y = world.constants, _centre(world, 0), _centre(world, 1)
    pay, alive = c[FORWARD] * speed, c[ALIVE] if healthy or c[FALL_ENDS] else 0.0
    cost = c[EFFORT] * squares(array(world, CTRL))
    report(world, (x, y, math.hypot(x, y), speed, drift, pay, pay, alive, -cost))
    return pay + alive - cost, not healthy and c[FALL_ENDS] != 0


@inline
def report_tendons(world: World, place: int) -> None:
    report(world, array(world, TEN_VELOCITY), report(world, array(world, TEN_LENGTH), place))


@inline
def observe(world: World) -> None:
    c = world.constants
    place = show(world, 0, array(world, QPOS)[2 if c[HIDE_XY] else 0 :])
    place = show(world, place, array(world, QVEL))
    hidden = int(c[HIDE_WORLD])  # The first row of each is the world's own, or the free joint's.
    if c[SHOW_CINERT]:
        place = show(world, place, array(world, CINERT)[10 * hidden :])
    if c[SHOW_CVEL]:
        place = show(world, place, array(world, CVEL)[6 * hidden :])
    if c[SHOW_ACTUATORS]:
        place = show(world, place, array(world, QFRC_ACTUATOR)[6 * hidden :])
    if c[SHOW_FORCES]:
        show(world, place, array(world, CFRC_EXT)[6 * hidden :])


V5 = from_task(
    "humanoid_v5:HumanoidEnv",
    advance=advance,
    observe=observe,
    constants=[*OBSERVED, *_CONSTANTS, "contact_cost_weight", "contact_cost_range"],
    info=[*PLANAR_INFO, "tendon_length", "tendon_velocity"],
    reach=0.7,
)
V4 = from_task(
    "humanoid_v4:HumanoidEnv",
    advance=advance_v4,
    observe=observe,
    constants=[_HIDE_XY, *OBSERVED_V4, *_CONSTANTS],
    info=[*PLANAR_MOTION, "reward_linvel", "forward_reward", "reward_alive", "reward_quadctrl"],
    reach=0.7,
)
