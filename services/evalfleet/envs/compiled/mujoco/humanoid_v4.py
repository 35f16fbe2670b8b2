"""Humanoid-v4: as v5, but contacts cost nothing, and it sees the world's own rows too."""

import math

from evalfleet.envs.compiled.dynamics import World
from evalfleet.envs.compiled.foreign import array
from evalfleet.envs.compiled.mujoco.humanoid import centre
from evalfleet.envs.compiled.mujoco.physics import (
    CFRC_EXT,
    CINERT,
    CTRL,
    CVEL,
    QFRC_ACTUATOR,
    QPOS,
    QVEL,
    find_contact_forces,
    simulate,
)
from evalfleet.envs.compiled.mujoco.task import (
    from_task,
    report,
    show,
    squares,
    v4_pay_for_health,
    within,
)
from evalfleet.jit import inline

DT, FORWARD, EFFORT, ALIVE, FALL_ENDS, HIDE_XY, Z_RANGE = range(7)


@inline
def advance(world: World) -> tuple[float, bool]:
    c, x_before, y_before = world.constants, centre(world, 0), centre(world, 1)
    simulate(world)
    find_contact_forces(world)
    x, y, healthy = (
        centre(world, 0),
        centre(world, 1),
        within(world, Z_RANGE, array(world, QPOS)[2]),
    )
    speed, drift = (x - x_before) / c[DT], (y - y_before) / c[DT]
    pay, alive = c[FORWARD] * speed, v4_pay_for_health(world, ALIVE, FALL_ENDS, healthy)
    cost = c[EFFORT] * squares(array(world, CTRL))
    report(world, (x, y, math.hypot(x, y), speed, drift, pay, pay, alive, -cost))
    return pay + alive - cost, not healthy and c[FALL_ENDS] != 0


@inline
def observe(world: World) -> None:
    place = show(world, 0, array(world, QPOS)[2 if world.constants[HIDE_XY] else 0 :])
    for name in (QVEL, CINERT, CVEL, QFRC_ACTUATOR, CFRC_EXT):
        place = show(world, place, array(world, name))


DYNAMICS = from_task(
    "humanoid_v4:HumanoidEnv",
    advance=advance,
    observe=observe,
    constants=[
        *("forward_reward_weight", "ctrl_cost_weight", "healthy_reward"),
        *("terminate_when_unhealthy", "exclude_current_positions_from_observation"),
        "healthy_z_range",
    ],
    info=[
        *("x_position", "y_position", "distance_from_origin", "x_velocity", "y_velocity"),
        *("reward_linvel", "forward_reward", "reward_alive", "reward_quadctrl"),
    ],
    reach=0.7,
)
