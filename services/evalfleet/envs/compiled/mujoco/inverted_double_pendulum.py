"""InvertedDoublePendulum: paid for keeping the tip high, central and still."""

import math
from functools import partial

from evalfleet.envs.compiled.dynamics import World
from evalfleet.envs.compiled.foreign import array
from evalfleet.envs.compiled.mujoco.physics import (
    QFRC_CONSTRAINT,
    QPOS,
    QVEL,
    SITE_XPOS,
    simulate,
)
from evalfleet.envs.compiled.mujoco.task import from_task, report, show
from evalfleet.jit import inline

DT, ALIVE, PAY_FOR_FALL, SHOWN_FORCES = range(4)


@inline
def advance(world: World) -> tuple[float, bool]:
    simulate(world)
    tip, qvel = array(world, SITE_XPOS), array(world, QVEL)
    fallen = tip[2] <= 1
    distance = 0.01 * tip[0] ** 2 + (tip[2] - 2) ** 2
    motion = 1e-3 * qvel[1] ** 2 + 5e-3 * qvel[2] ** 2
    alive = world.constants[PAY_FOR_FALL if fallen else ALIVE]
    report(world, (alive, -distance, -motion))
    return alive - distance - motion, fallen


@inline
def observe(world: World) -> None:
    qpos = array(world, QPOS)
    angles = math.sin(qpos[1]), math.sin(qpos[2]), math.cos(qpos[1]), math.cos(qpos[2])
    place = show(world, 0, (qpos[0], *angles))
    place = show(world, place, array(world, QVEL), -10.0, 10.0)
    forces = array(world, QFRC_CONSTRAINT)[: int(world.constants[SHOWN_FORCES])]
    show(world, place, forces, -10.0, 10.0)


_task = partial(from_task, advance=advance, observe=observe, reach=1.1)
V5 = _task(
    "inverted_double_pendulum_v5:InvertedDoublePendulumEnv",
    constants=["healthy_reward", 0, 1],
    info=["reward_survive", "distance_penalty", "velocity_penalty"],
)
V4 = _task(
    "inverted_double_pendulum_v4:InvertedDoublePendulumEnv",
    constants=[10, 10, 3],
    options=(),
    info=(),
)
