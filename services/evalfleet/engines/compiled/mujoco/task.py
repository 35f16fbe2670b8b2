"""Makes `Dynamics` from a task's reward and observation, and has the terms that tasks share."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.engines.compiled.dynamics import Doubles, Dynamics, World, kernel_for, reveal
from evalfleet.engines.compiled.mujoco import physics
from evalfleet.jit import inline
from evalfleet.jit.maths import clip, f32


def from_task(
    entry_point: str,
    *,
    advance: Callable[[World], tuple[float, bool]],
    observe: Callable[[World], None],
    constants: Sequence[str] = (),
    reset_options: Sequence[str] = ("reset_noise_scale",),
    reach: float = 0.25,
    speed: float = 12.0,
) -> Dynamics:
    """The dynamics of a task on Gymnasium's `MujocoEnv`.

    Args:
        advance: Calls `simulate`, and gives the reward and whether the episode terminated.
        observe: Writes the observation.
        constants: The `env_kwargs` that those two read. `World.constants` holds the length of
            a step, then their values in this order. A range takes two places.
        reset_options: The `env_kwargs` that only `reset` reads.
        reach: How far from its first position each joint is put, to be checked against Gymnasium.
        speed: How fast it then moves, at most.
    """

    def begin(world: World, lane: int) -> None:
        physics.reset(world)
        observe(world)

    def step(world: World) -> None:
        world.rewards[0], world.terminated[0] = advance(world)
        observe(world)

    def read_constants(env: Any) -> list[float]:
        values = [getattr(env, f"_{name}") for name in constants]
        return [float(value) for value in np.hstack([env.dt, *values])]

    def scatter(env: Any, random: np.random.Generator) -> Doubles:
        qpos = env.init_qpos + random.uniform(-reach, reach, env.model.nq)
        env.set_state(qpos, random.uniform(-speed, speed, env.model.nv) * random.random())
        return np.array(env.state_vector())

    return Dynamics(
        entry_point=f"gymnasium.envs.mujoco.{entry_point}",
        options=frozenset({"frame_skip", *reset_options, *constants}),
        constants=read_constants,
        addresses=physics.addresses,
        starts=_starts,
        scatter=scatter,
        begin=kernel_for(advance, begin),
        step=kernel_for(advance, step),
        wide=False,
    )


def _starts(env: Any, seeds: NDArray[np.int64]) -> Doubles:
    states = []
    for seed in seeds.tolist():
        env.reset(seed=seed)
        states.append(env.state_vector())
    return np.array(states)


@inline
def within(world: World, bounds: int, value: float) -> bool:
    """Whether it is strictly inside the range at that place in the constants."""
    return bool(world.constants[bounds] < value < world.constants[bounds + 1])


@inline
def effort(world: World, weight: float) -> float:
    """The weighted sum of the squared actions, in float32 and in NumPy's order."""
    total = f32(0)
    if len(world.actions) == 8:
        total = (_pair(world, 0) + _pair(world, 2)) + (_pair(world, 4) + _pair(world, 6))
    else:
        for k in range(len(world.actions)):
            total += f32(world.actions[k, 0]) * f32(world.actions[k, 0])
    return float(f32(weight) * total)


@inline
def _pair(world: World, k: int) -> np.float32:
    first, second = f32(world.actions[k, 0]), f32(world.actions[k + 1, 0])
    return first * first + second * second


@inline
def squares(values: Doubles, low: float = -math.inf, high: float = math.inf) -> float:
    """The sum of the squares of the clipped values."""
    total = 0.0
    for value in values:
        total += clip(value, low, high) ** 2
    return total


@inline
def show(
    world: World, place: int, values: Any, low: float = -math.inf, high: float = math.inf
) -> int:
    """Put an array or a tuple, clipped, at `place` in the observation. Gives where it ends."""
    # With a flag that is no bool, Gymnasium's space is too short. The check then refuses it.
    for k in range(min(len(values), len(world.observations) - place)):
        reveal(world, place + k, 0, clip(values[k], low, high))
    return place + len(values)
