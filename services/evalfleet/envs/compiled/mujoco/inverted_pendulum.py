"""InvertedPendulum: paid for each step after which the pole is upright, and in v4 for the last."""

from functools import partial

from evalfleet.envs.compiled.dynamics import World
from evalfleet.envs.compiled.foreign import array
from evalfleet.envs.compiled.mujoco.physics import QPOS, QVEL, simulate
from evalfleet.envs.compiled.mujoco.task import from_task, is_finite, report, show
from evalfleet.jit import inline

DT, PAY_FOR_FALL = range(2)
FALLEN = 0.2


@inline
def advance(world: World) -> tuple[float, bool]:
    simulate(world)
    upright = is_finite(world) and abs(array(world, QPOS)[1]) <= FALLEN
    pay = 1.0 if upright else world.constants[PAY_FOR_FALL]
    report(world, (pay,))
    return pay, not upright


@inline
def observe(world: World) -> None:
    show(world, show(world, 0, array(world, QPOS)), array(world, QVEL))


_task = partial(from_task, advance=advance, observe=observe)
V5 = _task("inverted_pendulum_v5:InvertedPendulumEnv", constants=[0], info=["reward_survive"])
V4 = _task("inverted_pendulum_v4:InvertedPendulumEnv", constants=[1], options=(), info=())
