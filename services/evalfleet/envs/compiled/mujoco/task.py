"""Makes `Dynamics` from a task's reward and observation, and has the terms that tasks share."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evalfleet.envs.compiled.dynamics import Doubles, Dynamics, Task, World, kernel_for
from evalfleet.envs.compiled.foreign import array
from evalfleet.envs.compiled.mujoco import physics
from evalfleet.jit import inline
from evalfleet.jit.maths import clip, f32
from evalfleet.jit.routines import Routine

# What a robot that walks on a plane reports.
PLANAR_MOTION = ["x_position", "y_position", "distance_from_origin", "x_velocity", "y_velocity"]
PLANAR_INFO = [*PLANAR_MOTION, "reward_forward", "reward_survive", "reward_ctrl", "reward_contact"]
# Every task takes these. The kernels step the instance's own model, and draw nothing.
COMMON_OPTIONS = {
    *("xml_file", "render_mode", "width", "height", "camera_id", "camera_name"),
    *("default_camera_config", "max_geom", "visual_options"),
}


def from_task(
    entry_point: str,
    *,
    advance: Callable[[World], tuple[float, bool]],
    observe: Callable[[World], None],
    info: Sequence[str],
    constants: Sequence[str | float] = (),
    from_model: Callable[[Any], Sequence[float]] = lambda env: (),
    options: Sequence[str] = ("reset_noise_scale",),
    reach: float = 0.25,
    speed: float = 12.0,
) -> Dynamics:
    """The dynamics of a task on Gymnasium's `MujocoEnv`.

    Tasks with the same `advance` and `observe` share their compiled code.

    Args:
        advance: Calls `simulate` and `report`, and gives the reward and whether it terminated.
        observe: Writes the observation.
        info: The names of what `advance` reports. Values beyond those are dropped.
        constants: The `env_kwargs` that those two read. `World.constants` holds the length of
            a step, then their values in this order. A range takes two places. A number in place
            of a name is a value that this task fixes.
        from_model: Reads further constants, which follow those.
        options: The other `env_kwargs`, which only `reset` or `from_model` depends on.
        reach: How far from its first position each joint is put, to be checked against Gymnasium.
        speed: How fast it then moves, at most.
    """

    def read_constants(env: Any) -> list[float]:
        values = [getattr(env, f"_{one}") if isinstance(one, str) else one for one in constants]
        return [float(value) for value in np.hstack([env.dt, *values, *from_model(env)])]

    def scatter(env: Any, random: np.random.Generator) -> Doubles:
        qpos = env.init_qpos + random.uniform(-reach, reach, env.model.nq)
        env.set_state(qpos, random.uniform(-speed, speed, env.model.nv) * random.random())
        return np.array(env.state_vector())

    names = [one for one in constants if isinstance(one, str)]
    return Dynamics(
        entry_point=f"gymnasium.envs.mujoco.{entry_point}",
        options=frozenset({"frame_skip", *COMMON_OPTIONS, *options, *names}),
        info=tuple(info),
        constants=read_constants,
        addresses=physics.addresses,
        state_of=lambda env: np.array(env.state_vector()),
        scatter=scatter,
        begin=_begin(observe),
        step=_step(advance, observe),
        wide=False,
        task=Task(advance, observe),
    )


@functools.cache
def _begin(observe: Callable[[World], None]) -> Routine:
    def begin(world: World, lane: int) -> None:
        physics.reset(world)
        observe(world)

    return kernel_for(observe, begin)


@functools.cache
def _step(
    advance: Callable[[World], tuple[float, bool]], observe: Callable[[World], None]
) -> Routine:
    def step(world: World) -> None:
        world.rewards[0], world.terminated[0] = advance(world)
        observe(world)

    return kernel_for(advance, step)


@inline
def within(world: World, bounds: int, value: float) -> bool:
    """Whether it is strictly inside the range at that place in the constants."""
    return bool(world.constants[bounds] < value < world.constants[bounds + 1])


@inline
def is_finite(world: World) -> bool:
    """Whether all positions and velocities are."""
    return math.isfinite(squares(array(world, physics.QPOS)) + squares(array(world, physics.QVEL)))


@inline
def effort(world: World, weight: float) -> float:
    """The weighted sum of the squared actions, in float32 and in NumPy's order."""
    count, total = len(world.actions), f32(0)
    in_eights = count // 8 * 8
    if count >= 8:
        total = _four_sums(world, 0, in_eights) + _four_sums(world, 4, in_eights)
    for k in range(in_eights, count):
        total += f32(world.actions[k, 0]) * f32(world.actions[k, 0])
    return np.float64(f32(weight) * total)


@inline
def _four_sums(world: World, first: int, stop: int) -> np.float32:
    left = _every_eighth(world, first, stop) + _every_eighth(world, first + 1, stop)
    return left + (_every_eighth(world, first + 2, stop) + _every_eighth(world, first + 3, stop))


@inline
def _every_eighth(world: World, first: int, stop: int) -> np.float32:
    total = f32(0)
    for k in range(first, stop, 8):
        total += f32(world.actions[k, 0]) * f32(world.actions[k, 0])
    return total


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
    return _write(world.observations, place, values, low, high)


@inline
def report(world: World, values: Any, place: int = 0) -> int:
    """The same for the step's `info`."""
    return _write(world.info, place, values, -math.inf, math.inf)


@inline
def _write(target: Doubles, place: int, values: Any, low: float, high: float) -> int:
    # With a flag that is no bool, Gymnasium's space is too short. The check then refuses it.
    for k in range(min(len(values), len(target) - place)):
        target[place + k, 0] = clip(values[k], low, high)
    return place + len(values)
