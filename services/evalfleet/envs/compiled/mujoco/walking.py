"""Hopper and Walker2d: paid for speed and for staying upright, charged for effort."""

from functools import partial

from evalfleet.envs.compiled.dynamics import World
from evalfleet.envs.compiled.foreign import array
from evalfleet.envs.compiled.mujoco.physics import QPOS, QVEL, simulate
from evalfleet.envs.compiled.mujoco.task import (
    effort,
    from_task,
    report,
    show,
    v4_pay_for_health,
    within,
)
from evalfleet.jit import inline

DT, FORWARD, EFFORT, ALIVE, FALL_ENDS, HIDE_X = range(6)
Z_RANGE, ANGLE_RANGE, STATE_RANGE, FIRST_Z = 6, 8, 10, -1
_CONSTANTS = [
    *("forward_reward_weight", "ctrl_cost_weight", "healthy_reward", "terminate_when_unhealthy"),
    *("exclude_current_positions_from_observation", "healthy_z_range", "healthy_angle_range"),
]


@inline
def _move(world: World, bounds_state: bool) -> tuple[float, bool]:
    """Gives the speed, and whether it is healthy."""
    qpos, qvel, c = array(world, QPOS), array(world, QVEL), world.constants
    before = qpos[0]
    simulate(world)
    healthy = within(world, Z_RANGE, qpos[1]) and within(world, ANGLE_RANGE, qpos[2])
    for values in (qpos[2:], qvel):
        for k in range(len(values) if bounds_state else 0):
            healthy &= within(world, STATE_RANGE, values[k])
    return (qpos[0] - before) / c[DT], healthy


@inline
def _advance(world: World, bounds_state: bool) -> tuple[float, bool]:
    qpos, c = array(world, QPOS), world.constants
    speed, healthy = _move(world, bounds_state)
    alive = c[ALIVE] if healthy else 0.0
    pay, cost = c[FORWARD] * speed, effort(world, c[EFFORT])
    report(world, (qpos[0], qpos[1] - c[FIRST_Z], speed, pay, -cost, alive))
    return pay + alive - cost, not healthy and c[FALL_ENDS] != 0


@inline
def hop(world: World) -> tuple[float, bool]:
    return _advance(world, True)


@inline
def walk(world: World) -> tuple[float, bool]:
    return _advance(world, False)


@inline
def _advance_v4(world: World, bounds_state: bool) -> tuple[float, bool]:
    qpos, c = array(world, QPOS), world.constants
    speed, healthy = _move(world, bounds_state)
    report(world, (qpos[0], speed))
    pay = c[FORWARD] * speed + v4_pay_for_health(world, ALIVE, FALL_ENDS, healthy)
    return pay - effort(world, c[EFFORT]), not healthy and c[FALL_ENDS] != 0


@inline
def hop_v4(world: World) -> tuple[float, bool]:
    return _advance_v4(world, True)


@inline
def walk_v4(world: World) -> tuple[float, bool]:
    return _advance_v4(world, False)


@inline
def observe(world: World) -> None:
    place = show(world, 0, array(world, QPOS)[1 if world.constants[HIDE_X] else 0 :])
    show(world, place, array(world, QVEL), -10.0, 10.0)


_task = partial(
    from_task,
    observe=observe,
    from_model=lambda env: [env.init_qpos[1]],
    info=[
        *("x_position", "z_distance_from_origin", "x_velocity"),
        *("reward_forward", "reward_ctrl", "reward_survive"),
    ],
)
_hopper = partial(_task, constants=[*_CONSTANTS, "healthy_state_range"])
_walker = partial(_task, constants=_CONSTANTS, reach=1.1)
HOPPER = _hopper("hopper_v5:HopperEnv", advance=hop)
WALKER = _walker("walker2d_v5:Walker2dEnv", advance=walk)
HOPPER_V4 = _hopper("hopper_v4:HopperEnv", advance=hop_v4, info=["x_position", "x_velocity"])
WALKER_V4 = _walker("walker2d_v4:Walker2dEnv", advance=walk_v4, info=["x_position", "x_velocity"])
