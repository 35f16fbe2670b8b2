"""Ant-v4: as v5, but it neither sees nor pays for contacts unless it is asked to."""

import math

from evalfleet.envs.compiled.dynamics import World
from evalfleet.envs.compiled.foreign import array
from evalfleet.envs.compiled.mujoco.physics import (
    CFRC_EXT,
    QPOS,
    QVEL,
    XPOS,
    find_contact_forces,
    simulate,
)
from evalfleet.envs.compiled.mujoco.task import (
    effort,
    from_task,
    report,
    show,
    squares,
    v4_pay_for_health,
)
from evalfleet.jit import inline

DT, EFFORT, CONTACT, ALIVE, FALL_ENDS, HIDE_XY, USE_FORCES = range(7)
LOWEST, HIGHEST, LEAST_FORCE, MOST_FORCE, TORSO = range(7, 12)


@inline
def advance(world: World) -> tuple[float, bool]:
    qpos, c = array(world, QPOS), world.constants
    torso = array(world, XPOS)[3 * int(c[TORSO]) :]
    x, y = torso[0], torso[1]
    simulate(world)
    finite = math.isfinite(squares(qpos) + squares(array(world, QVEL)))
    healthy = finite and c[LOWEST] <= qpos[2] <= c[HIGHEST]
    speed, drift = (torso[0] - x) / c[DT], (torso[1] - y) / c[DT]
    alive = v4_pay_for_health(world, ALIVE, FALL_ENDS, healthy)
    cost = reported_cost = effort(world, c[EFFORT])
    if c[USE_FORCES]:
        find_contact_forces(world)
        reported_cost = c[CONTACT] * squares(array(world, CFRC_EXT), c[LEAST_FORCE], c[MOST_FORCE])
        cost += reported_cost
    distance = math.hypot(torso[0], torso[1])
    report(world, (torso[0], torso[1], distance, speed, drift, speed, speed, alive, -reported_cost))
    return speed + alive - cost, not healthy and c[FALL_ENDS] != 0


@inline
def observe(world: World) -> None:
    c = world.constants
    place = show(world, 0, array(world, QPOS)[2 if c[HIDE_XY] else 0 :])
    place = show(world, place, array(world, QVEL))
    if c[USE_FORCES]:
        show(world, place, array(world, CFRC_EXT), c[LEAST_FORCE], c[MOST_FORCE])


DYNAMICS = from_task(
    "ant_v4:AntEnv",
    advance=advance,
    observe=observe,
    constants=[
        *("ctrl_cost_weight", "contact_cost_weight", "healthy_reward", "terminate_when_unhealthy"),
        *("exclude_current_positions_from_observation", "use_contact_forces"),
        *("healthy_z_range", "contact_force_range"),
    ],
    from_model=lambda env: [env.model.body("torso").id],
    info=[
        *("x_position", "y_position", "distance_from_origin", "x_velocity", "y_velocity"),
        *("reward_forward", "forward_reward", "reward_survive", "reward_ctrl"),
    ],
    reach=0.7,
)
