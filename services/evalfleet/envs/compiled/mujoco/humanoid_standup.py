"""HumanoidStandup: paid for its height, charged for effort and contacts, and never terminated."""

import math
from functools import partial

from evalfleet.envs.compiled.dynamics import World
from evalfleet.envs.compiled.foreign import array
from evalfleet.envs.compiled.mujoco.humanoid import OBSERVED, OBSERVED_V4, observe, report_tendons
from evalfleet.envs.compiled.mujoco.physics import (
    CFRC_EXT,
    CTRL,
    QPOS,
    find_contact_forces,
    simulate,
)
from evalfleet.envs.compiled.mujoco.task import from_task, report, squares
from evalfleet.jit import inline
from evalfleet.jit.maths import clip

# These follow the constants that `observe` reads.
EFFORT, IMPACT, LEAST_COST, MOST_COST, TIMESTEP, FIRST_Z = range(7, 13)
_REWARDS = "reward_linup", "reward_quadctrl", "reward_impact"


@inline
def advance(world: World) -> tuple[float, bool]:
    simulate(world)
    find_contact_forces(world)
    qpos, c = array(world, QPOS), world.constants
    pay, cost = qpos[2] / c[TIMESTEP], c[EFFORT] * squares(array(world, CTRL))
    impact = clip(c[IMPACT] * squares(array(world, CFRC_EXT)), c[LEAST_COST], c[MOST_COST])
    place = report(world, (pay, -cost, -impact, qpos[0], qpos[1], qpos[2] - c[FIRST_Z]))
    report_tendons(world, place)
    return pay - cost - impact + 1, False


_task = partial(
    from_task,
    advance=advance,
    observe=observe,
    from_model=lambda env: [env.model.opt.timestep, env.init_qpos[2]],
)
V5 = _task(
    "humanoidstandup_v5:HumanoidStandupEnv",
    constants=[*OBSERVED, "ctrl_cost_weight", "impact_cost_weight", "impact_cost_range"],
    options=["reset_noise_scale", "uph_cost_weight"],  # Gymnasium never applies that weight.
    info=[
        *(*_REWARDS, "x_position", "y_position", "z_distance_from_origin"),
        *("tendon_length", "tendon_velocity"),
    ],
)
V4 = _task(
    "humanoidstandup_v4:HumanoidStandupEnv",
    constants=[True, *OBSERVED_V4, 0.1, 0.5e-6, -math.inf, 10],
    options=(),
    info=_REWARDS,
)
