"""HalfCheetah-v5: paid for speed, charged for effort, and never terminated."""

from evalfleet.engines.compiled.dynamics import World
from evalfleet.engines.compiled.foreign import array
from evalfleet.engines.compiled.mujoco.physics import QPOS, QVEL, simulate
from evalfleet.engines.compiled.mujoco.task import effort, from_task, show
from evalfleet.jit import inline

DT, FORWARD, EFFORT, HIDE_X = range(4)


@inline
def advance(world: World) -> tuple[float, bool]:
    qpos, c = array(world, QPOS), world.constants
    before = qpos[0]
    simulate(world)
    return c[FORWARD] * ((qpos[0] - before) / c[DT]) - effort(world, c[EFFORT]), False


@inline
def observe(world: World) -> None:
    place = show(world, 0, array(world, QPOS)[1 if world.constants[HIDE_X] else 0 :])
    show(world, place, array(world, QVEL))


DYNAMICS = from_task(
    "half_cheetah_v5:HalfCheetahEnv",
    advance=advance,
    observe=observe,
    constants=[
        "forward_reward_weight",
        "ctrl_cost_weight",
        "exclude_current_positions_from_observation",
    ],
)
