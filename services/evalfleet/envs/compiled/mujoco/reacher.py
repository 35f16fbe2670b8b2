"""Reacher: charged for its distance from a target and for effort, and never terminated.

In v4 the distance is that before the step, and it also sees the gap in height.
"""

import math
from functools import partial

from evalfleet.envs.compiled.dynamics import World
from evalfleet.envs.compiled.foreign import array
from evalfleet.envs.compiled.mujoco.physics import QPOS, QVEL, XPOS, simulate
from evalfleet.envs.compiled.mujoco.task import effort, from_task, report, show
from evalfleet.jit import inline

DT, DISTANCE, EFFORT, IS_V4, FINGERTIP, TARGET = range(6)


@inline
def _gap(world: World, axis: int) -> float:
    xpos, c = array(world, XPOS), world.constants
    return float(xpos[3 * int(c[FINGERTIP]) + axis] - xpos[3 * int(c[TARGET]) + axis])


@inline
def _distance(world: World) -> float:
    return math.sqrt(_gap(world, 0) ** 2 + _gap(world, 1) ** 2 + _gap(world, 2) ** 2)


@inline
def advance(world: World) -> tuple[float, bool]:
    c, before = world.constants, _distance(world)
    simulate(world)
    distance = before if c[IS_V4] else _distance(world)
    pay, cost = -distance * c[DISTANCE], effort(world, c[EFFORT])
    report(world, (pay, -cost))
    return pay - cost, False


@inline
def observe(world: World) -> None:
    qpos, qvel = array(world, QPOS), array(world, QVEL)
    angles = math.cos(qpos[0]), math.cos(qpos[1]), math.sin(qpos[0]), math.sin(qpos[1])
    place = show(world, show(world, 0, angles), qpos[2:])
    place = show(world, place, (qvel[0], qvel[1], _gap(world, 0), _gap(world, 1)))
    if world.constants[IS_V4]:
        show(world, place, (_gap(world, 2),))


_task = partial(
    from_task,
    advance=advance,
    observe=observe,
    from_model=lambda env: [env.model.body(name).id for name in ("fingertip", "target")],
    options=(),
    info=["reward_dist", "reward_ctrl"],
)
V5 = _task(
    "reacher_v5:ReacherEnv", constants=["reward_dist_weight", "reward_control_weight", False]
)
V4 = _task("reacher_v4:ReacherEnv", constants=[1, 1, True])
