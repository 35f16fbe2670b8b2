"""Ant-v5: paid for speed and for staying upright, charged for effort and for hard contacts."""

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
    PLANAR_INFO,
    effort,
    from_task,
    report,
    show,
    squares,
)
from evalfleet.jit import inline

DT, FORWARD, EFFORT, CONTACT, ALIVE, FALL_ENDS, HIDE_XY, SHOW_FORCES = range(8)
LOWEST, HIGHEST, LEAST_FORCE, MOST_FORCE, MAIN_BODY = range(8, 13)


@inline
def advance(world: World) -> tuple[float, bool]:
    qpos, c = array(world, QPOS), world.constants
    body = array(world, XPOS)[3 * int(c[MAIN_BODY]) :]
    x, y = body[0], body[1]
    simulate(world)
    find_contact_forces(world)
    finite = math.isfinite(squares(qpos) + squares(array(world, QVEL)))
    healthy = finite and c[LOWEST] <= qpos[2] <= c[HIGHEST]
    speed, drift = (body[0] - x) / c[DT], (body[1] - y) / c[DT]
    pay, alive, cost = c[FORWARD] * speed, c[ALIVE] if healthy else 0.0, effort(world, c[EFFORT])
    contact = c[CONTACT] * squares(array(world, CFRC_EXT), c[LEAST_FORCE], c[MOST_FORCE])
    distance = math.hypot(qpos[0], qpos[1])
    report(world, (qpos[0], qpos[1], distance, speed, drift, pay, alive, -cost, -contact))
    return pay + alive - (cost + contact), not healthy and c[FALL_ENDS] != 0


@inline
def observe(world: World) -> None:
    c = world.constants
    place = show(world, 0, array(world, QPOS)[2 if c[HIDE_XY] else 0 :])
    place = show(world, place, array(world, QVEL))
    if c[SHOW_FORCES]:
        show(world, place, array(world, CFRC_EXT)[6:], c[LEAST_FORCE], c[MOST_FORCE])


DYNAMICS = from_task(
    "ant_v5:AntEnv",
    advance=advance,
    observe=observe,
    constants=[
        "forward_reward_weight",
        "ctrl_cost_weight",
        "contact_cost_weight",
        "healthy_reward",
        "terminate_when_unhealthy",
        "exclude_current_positions_from_observation",
        "include_cfrc_ext_in_observation",
        "healthy_z_range",
        "contact_force_range",
    ],
    from_model=lambda env: [env.model.body(env._main_body).id],
    options=["reset_noise_scale", "main_body"],
    info=PLANAR_INFO,
    reach=0.7,
)
