"""CartPole-v1: the frictionless cart and pole of Barto, Sutton and Anderson, by Euler steps."""

import math

from evalfleet.envs.compiled.classic.scalar import from_equations
from evalfleet.envs.compiled.dynamics import World
from evalfleet.jit import inline
from evalfleet.jit.maths import f32, sincos

GRAVITY, PUSH, DT = 9.8, 10.0, 0.02
POLE_MASS, MASS, HALF_LENGTH = 0.1, 1.1, 0.5
LEVER = POLE_MASS * HALF_LENGTH
TRACK_END, FALLEN = 2.4, math.radians(12)


@inline
def advance(world: World, lane: int) -> tuple[float, bool]:
    state = world.state
    x, speed, angle, spin = state[0, lane], state[1, lane], state[2, lane], state[3, lane]
    sine, cosine = sincos(angle)
    push = PUSH if world.actions[0, lane] == 1 else -PUSH
    shove = (push + LEVER * (spin * spin) * sine) / MASS
    inertia = HALF_LENGTH * (4 / 3 - POLE_MASS * (cosine * cosine) / MASS)
    spin_rate = (GRAVITY * sine - cosine * shove) / inertia
    x, angle = x + DT * speed, angle + DT * spin
    state[0, lane], state[2, lane] = x, angle
    state[1, lane] = speed + DT * (shove - LEVER * spin_rate * cosine / MASS)
    state[3, lane] = spin + DT * spin_rate
    over = (abs(x) > TRACK_END) | (abs(angle) > FALLEN)
    only_punish_falls = world.constants[0]
    return ((-1.0 if over else 0.0) if only_punish_falls else 1.0), over


@inline
def observe(world: World, lane: int) -> None:
    for k in range(4):
        world.observations[k, lane] = f32(world.state[k, lane])


DYNAMICS = from_equations(
    "cartpole:CartPoleEnv",
    advance=advance,
    observe=observe,
    start=[(-0.05, 0.05)] * 4,
    reachable=[(-2.6, 2.6), (-3, 3), (-0.25, 0.25), (-3, 3)],
    options={"sutton_barto_reward": "_sutton_barto_reward"},
)
