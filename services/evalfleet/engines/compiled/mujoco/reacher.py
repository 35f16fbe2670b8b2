"""Reacher-v5: charged for its distance from a target and for effort, and never terminated."""

import math

from evalfleet.engines.compiled.dynamics import World
from evalfleet.engines.compiled.foreign import array
from evalfleet.engines.compiled.mujoco.physics import QPOS, QVEL, XPOS, simulate
from evalfleet.engines.compiled.mujoco.task import effort, from_task, show
from evalfleet.jit import inline

DT, DISTANCE, EFFORT = range(3)
FINGERTIP, TARGET = 3, 4  # Bodies.


@inline
def _gap(world: World, axis: int) -> float:
    xpos = array(world, XPOS)
    return float(xpos[3 * FINGERTIP + axis] - xpos[3 * TARGET + axis])


@inline
def advance(world: World) -> tuple[float, bool]:
    simulate(world)
    distance = math.sqrt(_gap(world, 0) ** 2 + _gap(world, 1) ** 2 + _gap(world, 2) ** 2)
    return -distance * world.constants[DISTANCE] - effort(world, world.constants[EFFORT]), False


@inline
def observe(world: World) -> None:
    qpos, qvel = array(world, QPOS), array(world, QVEL)
    angles = math.cos(qpos[0]), math.cos(qpos[1]), math.sin(qpos[0]), math.sin(qpos[1])
    show(world, 0, (*angles, qpos[2], qpos[3], qvel[0], qvel[1], _gap(world, 0), _gap(world, 1)))


DYNAMICS = from_task(
    "reacher_v5:ReacherEnv",
    advance=advance,
    observe=observe,
    constants=["reward_dist_weight", "reward_control_weight"],
    reset_options=(),
)
