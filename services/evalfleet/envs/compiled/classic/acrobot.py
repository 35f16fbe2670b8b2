"""Acrobot-v1: Sutton and Barto's two links, by one Runge-Kutta step.

Each link has unit mass, length and moment of inertia, and its centre of mass halfway along.
"""

import math

import numpy as np

from evalfleet.envs.compiled.classic.scalar import from_equations
from evalfleet.envs.compiled.dynamics import World
from evalfleet.jit import inline
from evalfleet.jit.maths import clip, f32, rint, sincos

GRAVITY, DT = 9.8, 0.2
TOP_SHOULDER_SPIN, TOP_ELBOW_SPIN = 4 * math.pi, 9 * math.pi

# The shoulder's and the elbow's angle, then how fast each turns.
State = tuple[float, float, float, float]


@inline
def _rates(state: State, torque: float) -> State:
    shoulder, elbow, shoulder_spin, elbow_spin = state
    sine, cosine = sincos(elbow)
    inertia, coupling = 3.5 + cosine, 1.25 + 0.5 * cosine
    lower_weight = 0.5 * GRAVITY * sincos(shoulder + elbow)[0]
    coriolis = sine * elbow_spin * (0.5 * elbow_spin + shoulder_spin)
    load = 1.5 * GRAVITY * sincos(shoulder)[0] + lower_weight - coriolis
    centrifugal = 0.5 * sine * shoulder_spin * shoulder_spin
    share = coupling / inertia
    elbow_rate = (torque + share * load - centrifugal - lower_weight) / (1.25 - share * coupling)
    return shoulder_spin, elbow_spin, -(coupling * elbow_rate + load) / inertia, elbow_rate


@inline
def _moved(a: State, rates: State, dt: float) -> State:
    return a[0] + dt * rates[0], a[1] + dt * rates[1], a[2] + dt * rates[2], a[3] + dt * rates[3]


@inline
def advance(world: World, lane: int) -> tuple[float, bool]:
    state, torque = world.state, world.actions[0, lane] - 1.0
    now = state[0, lane], state[1, lane], state[2, lane], state[3, lane]
    k1 = _rates(now, torque)
    k2 = _rates(_moved(now, k1, DT / 2), torque)
    k3 = _rates(_moved(now, k2, DT / 2), torque)
    k4 = _rates(_moved(now, k3, DT), torque)
    slope = _moved(_moved(_moved(k1, k2, 2.0), k3, 2.0), k4, 1.0)
    shoulder, elbow, shoulder_spin, elbow_spin = _moved(now, slope, DT / 6)
    state[0, lane] = shoulder - math.tau * rint(shoulder * (1 / math.tau))
    state[1, lane] = elbow - math.tau * rint(elbow * (1 / math.tau))
    state[2, lane] = clip(shoulder_spin, -TOP_SHOULDER_SPIN, TOP_SHOULDER_SPIN)
    state[3, lane] = clip(elbow_spin, -TOP_ELBOW_SPIN, TOP_ELBOW_SPIN)
    high_enough = -sincos(shoulder)[1] - sincos(shoulder + elbow)[1] > 1.0
    return (0.0 if high_enough else -1.0), high_enough


@inline
def observe(world: World, lane: int) -> None:
    seen, state = world.observations, world.state
    for joint in range(2):
        sine, cosine = sincos(state[joint, lane])
        seen[2 * joint, lane], seen[2 * joint + 1, lane] = f32(cosine), f32(sine)
        seen[4 + joint, lane] = f32(state[2 + joint, lane])


DYNAMICS = from_equations(
    "acrobot:AcrobotEnv",
    advance=advance,
    observe=observe,
    start=[(-0.1, 0.1)] * 4,
    start_dtype=np.float32,
    reachable=[(-math.pi, math.pi), (-math.pi, math.pi), (-10, 10), (-20, 20)],
)
