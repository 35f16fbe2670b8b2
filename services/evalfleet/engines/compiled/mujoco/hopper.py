"""Hopper-v5: paid for speed and for staying upright, charged for effort."""

from evalfleet.engines.compiled.dynamics import World
from evalfleet.engines.compiled.foreign import array
from evalfleet.engines.compiled.mujoco.physics import QPOS, QVEL, simulate
from evalfleet.engines.compiled.mujoco.task import effort, from_task, show, within
from evalfleet.jit import inline

DT, FORWARD, EFFORT, ALIVE, FALL_ENDS, HIDE_X = range(6)
STATE_RANGE, Z_RANGE, ANGLE_RANGE = 6, 8, 10


@inline
def advance(world: World) -> tuple[float, bool]:
    qpos, qvel, c = array(world, QPOS), array(world, QVEL), world.constants
    before = qpos[0]
    simulate(world)
    healthy = within(world, Z_RANGE, qpos[1]) and within(world, ANGLE_RANGE, qpos[2])
    for value in qpos[2:]:
        healthy &= within(world, STATE_RANGE, value)
    for value in qvel:
        healthy &= within(world, STATE_RANGE, value)
    pay = c[FORWARD] * ((qpos[0] - before) / c[DT]) + (c[ALIVE] if healthy else 0.0)
    return pay - effort(world, c[EFFORT]), not healthy and c[FALL_ENDS] != 0


@inline
def observe(world: World) -> None:
    place = show(world, 0, array(world, QPOS)[1 if world.constants[HIDE_X] else 0 :])
    show(world, place, array(world, QVEL), -10.0, 10.0)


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
