"""InvertedPendulum-v5: paid for each step after which the pole is upright."""

import math

from evalfleet.envs.compiled.dynamics import World
from evalfleet.envs.compiled.foreign import array
from evalfleet.envs.compiled.mujoco.physics import QPOS, QVEL, simulate
from evalfleet.envs.compiled.mujoco.task import from_task, report, show, squares
from evalfleet.jit import inline

FALLEN = 0.2


@inline
def advance(world: World) -> tuple[float, bool]:
    simulate(world)
    qpos, qvel = array(world, QPOS), array(world, QVEL)
    upright = math.isfinite(squares(qpos) + squares(qvel)) and abs(qpos[1]) <= FALLEN
    report(world, (1.0 if upright else 0.0,))
    return 1.0 if upright else 0.0, not upright


@inline
def observe(world: World) -> None:
    show(world, show(world, 0, array(world, QPOS)), array(world, QVEL))


DYNAMICS = from_task(
    "inverted_pendulum_v5:InvertedPendulumEnv",
    advance=advance,
    observe=observe,
    info=["reward_survive"],
)
