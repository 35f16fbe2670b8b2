"""Pendulum-v1: a rod of unit mass and length, by semi-implicit Euler steps."""

import math

from evalfleet.envs.compiled.classic.scalar import from_equations
from evalfleet.envs.compiled.dynamics import World
from evalfleet.jit import inline
from evalfleet.jit.maths import clip, f32, rint, sincos

DT, TOP_SPIN, TOP_TORQUE = 0.05, 8.0, 2.0
SINE = 2  # The row of the state that keeps the angle's sine from `observe` to `advance`.


@inline
def advance(world: World, lane: int) -> tuple[float, bool]:
    angle, spin, gravity = world.state[0, lane], world.state[1, lane], world.constants[0]
    # The action is a float32, and NumPy keeps its products in float32.
    torque = f32(clip(world.actions[0, lane], -TOP_TORQUE, TOP_TORQUE))
    tilt = angle - math.tau * rint(angle * (1 / math.tau))
    cost = tilt * tilt + 0.1 * (spin * spin) + f32(0.001) * (torque * torque)
    spin += (1.5 * gravity * world.state[SINE, lane] + f32(3) * torque) * DT
    spin = clip(spin, -TOP_SPIN, TOP_SPIN)
    world.state[0, lane], world.state[1, lane] = angle + spin * DT, spin
    return -cost, False


@inline
def observe(world: World, lane: int) -> None:
    seen, (sine, cosine) = world.observations, sincos(world.state[0, lane])
    seen[0, lane], seen[1, lane], seen[2, lane] = f32(cosine), f32(sine), f32(world.state[1, lane])
    world.state[SINE, lane] = sine


DYNAMICS = from_equations(
    "pendulum:PendulumEnv",
    advance=advance,
    observe=observe,
    start=[(-math.pi, math.pi), (-1, 1)],
    reachable=[(-80, 80), (-TOP_SPIN, TOP_SPIN)],
    cached=1,
    options={"g": "g"},
)
