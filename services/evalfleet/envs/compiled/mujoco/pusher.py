"""Pusher-v5: charged for an object's distance from the arm and from a goal, and for effort."""

import math

from evalfleet.envs.compiled.dynamics import World
from evalfleet.envs.compiled.foreign import array
from evalfleet.envs.compiled.mujoco.physics import QPOS, QVEL, XPOS, simulate
from evalfleet.envs.compiled.mujoco.task import effort, from_task, report, show
from evalfleet.jit import inline

DT, NEAR, DISTANCE, EFFORT, ARM, OBJECT, GOAL = range(7)
ARM_JOINTS = 7


@inline
def _distance_from_object(world: World, body: int) -> float:
    xpos, c, total = array(world, XPOS), world.constants, 0.0
    for axis in range(3):
        total += (xpos[3 * int(c[OBJECT]) + axis] - xpos[3 * int(c[body]) + axis]) ** 2
    return math.sqrt(total)


@inline
def advance(world: World) -> tuple[float, bool]:
    simulate(world)
    c = world.constants
    near = -_distance_from_object(world, ARM) * c[NEAR]
    pay, cost = -_distance_from_object(world, GOAL) * c[DISTANCE], effort(world, c[EFFORT])
    report(world, (pay, -cost, near))
    return pay - cost + near, False


@inline
def observe(world: World) -> None:
    place = show(world, 0, array(world, QPOS)[:ARM_JOINTS])
    place = show(world, place, array(world, QVEL)[:ARM_JOINTS])
    for body in (ARM, OBJECT, GOAL):
        first = 3 * int(world.constants[body])
        place = show(world, place, array(world, XPOS)[first : first + 3])


DYNAMICS = from_task(
    "pusher_v5:PusherEnv",
    advance=advance,
    observe=observe,
    constants=["reward_near_weight", "reward_dist_weight", "reward_control_weight"],
    from_model=lambda env: [env.model.body(name).id for name in ("tips_arm", "object", "goal")],
    options=(),
    info=["reward_dist", "reward_ctrl", "reward_near"],
    speed=4.0,
)
