"""Reacher-v5: charged for its distance from a target and for effort, and never terminated."""

import math

from evalfleet.envs.compiled.dynamics import World
from evalfleet.envs.compiled.foreign import array
from evalfleet.envs.compiled.mujoco.physics import QPOS, QVEL, XPOS, simulate
from evalfleet.envs.compiled.mujoco.task import effort, from_task, report, show
from evalfleet.jit import inline

DT, DISTANCE, EFFORT, FINGERTIP, TARGET = range(5)


@inline
def _gap(world: World, axis: int) -> float:
    xpos, c = array(world, XPOS), world.constants
    return float(xpos[3 * int(c[FINGERTIP]) + axis] - xpos[3 * int(c[TARGET]) + axis])


@inline
def advance(world: World) -> tuple[float, bool]:
    simulate(world)
    distance = math.sqrt(_gap(world, 0) ** 2 + _gap(world, 1) ** 2 + _gap(world, 2) ** 2)
    pay, cost = -distance * world.constants[DISTANCE], effort(world, world.constants[EFFORT])
    report(world, (pay, -cost))
    return pay - cost, False


@inline
def observe(world: World) -> None:
    qpos, qvel = array(world, QPOS), array(world, QVEL)
    angles = math.cos(qpos[0]), math.cos(qpos[1]), math.sin(qpos[0]), math.sin(qpos[1])
    place = show(world, show(world, 0, angles), qpos[2:])
    show(world, place, (qvel[0], qvel[1], _gap(world, 0), _gap(world, 1)))


DYNAMICS = from_task(
    "reacher_v5:ReacherEnv",
    advance=advance,
    observe=observe,
    constants=["reward_dist_weight", "reward_control_weight"],
    from_model=lambda env: [env.model.body(name).id for name in ("fingertip", "target")],
    options=(),
    info=["reward_dist", "reward_ctrl"],
)
