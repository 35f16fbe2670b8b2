"""HalfCheetah and Swimmer: paid for speed, charged for effort, and never terminated."""

import math
from functools import partial

from evalfleet.envs.compiled.dynamics import World
from evalfleet.envs.compiled.foreign import array
from evalfleet.envs.compiled.mujoco.physics import QPOS, QVEL, simulate
from evalfleet.envs.compiled.mujoco.task import effort, from_task, report, show
from evalfleet.jit import inline

DT, FORWARD, EFFORT, HIDE_POSITION, POSITION_AXES = range(5)
_SWIMMER_INFO = "y_position", "y_velocity", "distance_from_origin"


@inline
def advance(world: World) -> tuple[float, bool]:
    qpos, c = array(world, QPOS), world.constants
    x, y = qpos[0], qpos[1]
    simulate(world)
    speed, drift = (qpos[0] - x) / c[DT], (qpos[1] - y) / c[DT]
    pay, cost = c[FORWARD] * speed, effort(world, c[EFFORT])
    report(world, (qpos[0], speed, pay, -cost, qpos[1], drift, math.hypot(qpos[0], qpos[1]), pay))
    return pay - cost, False


@inline
def observe(world: World) -> None:
    hidden = int(world.constants[POSITION_AXES]) if world.constants[HIDE_POSITION] else 0
    show(world, show(world, 0, array(world, QPOS)[hidden:]), array(world, QVEL))


_task = partial(
    from_task,
    advance=advance,
    observe=observe,
    constants=[
        "forward_reward_weight",
        "ctrl_cost_weight",
        "exclude_current_positions_from_observation",
    ],
)
_cheetah = partial(_task, from_model=lambda env: [1])
# Scattered much faster, its simulation is unstable.
_swimmer = partial(_task, from_model=lambda env: [2], speed=4.0)


def _info(pay: str, *more: str) -> list[str]:
    """The versions differ only in these names."""
    return ["x_position", "x_velocity", pay, "reward_ctrl", *more]


HALF_CHEETAH = _cheetah("half_cheetah_v5:HalfCheetahEnv", info=_info("reward_forward"))
HALF_CHEETAH_V4 = _cheetah("half_cheetah_v4:HalfCheetahEnv", info=_info("reward_run"))
SWIMMER = _swimmer("swimmer_v5:SwimmerEnv", info=_info("reward_forward", *_SWIMMER_INFO))
SWIMMER_V4 = _swimmer(
    "swimmer_v4:SwimmerEnv", info=_info("reward_fwd", *_SWIMMER_INFO, "forward_reward")
)
