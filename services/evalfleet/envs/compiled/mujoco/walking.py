"""Hopper and Walker2d: paid for speed and for staying upright, charged for effort.

A v4 task also pays for the step that ends it.
"""

from functools import partial

from evalfleet.envs.compiled.dynamics import World
from evalfleet.envs.compiled.foreign import array
from evalfleet.envs.compiled.mujoco.physics import QPOS, QVEL, simulate
from evalfleet.envs.compiled.mujoco.task import effort, from_task, report, show, within
from evalfleet.jit import inline

DT, FALL_PAYS, FORWARD, EFFORT, ALIVE, FALL_ENDS, HIDE_X = range(7)
Z_RANGE, ANGLE_RANGE, BOUNDS_STATE, STATE_RANGE, FIRST_Z = 7, 9, 11, 12, -1
_CONSTANTS = [
    *("forward_reward_weight", "ctrl_cost_weight", "healthy_reward", "terminate_when_unhealthy"),
    *("exclude_current_positions_from_observation", "healthy_z_range", "healthy_angle_range"),
]


@inline
def _is_healthy(world: World) -> bool:
    qpos = array(world, QPOS)
    healthy = within(world, Z_RANGE, qpos[1]) and within(world, ANGLE_RANGE, qpos[2])
    for values in (qpos[2:], array(world, QVEL)):
        for k in range(len(values) if world.constants[BOUNDS_STATE] else 0):
            healthy &= within(world, STATE_RANGE, values[k])
    return healthy


@inline
def advance(world: World) -> tuple[float, bool]:
    qpos, c = array(world, QPOS), world.constants
    before = qpos[0]
    simulate(world)
    speed, healthy = (qpos[0] - before) / c[DT], _is_healthy(world)
    alive = c[ALIVE] if healthy or c[FALL_PAYS] else 0.0
    pay, cost = c[FORWARD] * speed, effort(world, c[EFFORT])
    report(world, (qpos[0], speed, qpos[1] - c[FIRST_Z], pay, -cost, alive))
    return pay + alive - cost, not healthy and c[FALL_ENDS] != 0


@inline
def observe(world: World) -> None:
    place = show(world, 0, array(world, QPOS)[1 if world.constants[HIDE_X] else 0 :])
    show(world, place, array(world, QVEL), -10.0, 10.0)


_task = partial(
    from_task, advance=advance, observe=observe, from_model=lambda env: [env.init_qpos[1]]
)
_MOTION = "x_position", "x_velocity"
_v4 = partial(_task, info=_MOTION)
_v5 = partial(
    _task,
    info=[*_MOTION, "z_distance_from_origin", "reward_forward", "reward_ctrl", "reward_survive"],
)
_HOPPER, _WALKER = (*_CONSTANTS, True, "healthy_state_range"), (*_CONSTANTS, False)
HOPPER = _v5("hopper_v5:HopperEnv", constants=[False, *_HOPPER])
WALKER = _v5("walker2d_v5:Walker2dEnv", constants=[False, *_WALKER], reach=1.1)
HOPPER_V4 = _v4("hopper_v4:HopperEnv", constants=["terminate_when_unhealthy", *_HOPPER])
WALKER_V4 = _v4(
    "walker2d_v4:Walker2dEnv", constants=["terminate_when_unhealthy", *_WALKER], reach=1.1
)
