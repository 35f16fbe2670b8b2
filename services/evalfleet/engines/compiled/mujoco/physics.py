"""Calls MuJoCo's own C library from a kernel, on the Gymnasium environment's model and data."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import mujoco
import numba
import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from evalfleet.engines.compiled.dynamics import Doubles, Dynamics, World, kernel_for, normalized
from evalfleet.engines.engine import StandsAside
from evalfleet.jit import inline, intrinsic
from evalfleet.jit.maths import f32

# Places in `World.addresses`. Each array of mjData takes two: where it is, and its length.
_FUNCTIONS = ("mj_step", "mj_resetData", "mj_forward")
_ARRAYS = ("qpos", "qvel", "ctrl")
_STEP, _RESET, _FORWARD, _MODEL, _DATA, _FRAME_SKIP = range(6)
QPOS, QVEL, _CTRL = range(6, 6 + 2 * len(_ARRAYS), 2)


def from_task(
    entry_point: str,
    *,
    advance: Callable[[World], tuple[float, bool]],
    observe: Callable[[World], None],
    constants: Sequence[str],
) -> Dynamics:
    """The dynamics of a task on Gymnasium's `MujocoEnv`.

    Args:
        advance: Calls `simulate`, and gives the reward and whether the episode terminated.
        observe: Writes the observation.
        constants: The `env_kwargs` that those two read. `World.constants` holds the length of
            a step, then their values in this order.
    """

    def begin(world: World, lane: int) -> None:
        _call(world, _RESET)
        qpos, qvel = array(world, QPOS), array(world, QVEL)
        for k in range(len(qpos)):
            qpos[k] = world.state[k, 0]
        for k in range(len(qvel)):
            qvel[k] = world.state[len(qpos) + k, 0]
        _call(world, _FORWARD)
        observe(world)

    def step(world: World) -> None:
        world.rewards[0], world.terminated[0] = advance(world)
        observe(world)

    def read_constants(env: Any) -> list[float]:
        values = [getattr(env, f"_{name}") for name in constants]
        return [float(value) for value in np.hstack([env.dt, *values])]

    return Dynamics(
        entry_point=f"gymnasium.envs.mujoco.{entry_point}",
        options=frozenset({"frame_skip", "reset_noise_scale", *constants}),
        constants=read_constants,
        addresses=_addresses,
        starts=_starts,
        scatter=_scatter,
        begin=kernel_for(advance, begin),
        step=kernel_for(advance, step),
        wide=False,
    )


@intrinsic
def array(_: Any, world: Any, which: Any) -> Any:
    """An array of mjData, in place. A compiled function could not return such a view."""
    doubles = numba.float64[::1]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def locate(world: World, which: int) -> tuple[int, int]:
            return world.addresses[which], world.addresses[which + 1]

        pair = numba.types.UniTuple(numba.int64, 2)
        found = context.compile_internal(builder, locate, pair(*signature.args), arguments)
        view = context.make_array(doubles)(context, builder)
        data = builder.inttoptr(builder.extract_value(found, 0), ir.DoubleType().as_pointer())
        size = context.get_constant(numba.intp, 8)
        shape = [builder.extract_value(found, 1)]
        context.populate_array(
            view, data=data, shape=shape, strides=[size], itemsize=size, meminfo=None
        )
        return view._getvalue()

    return doubles(world, numba.int64), generate


@inline
def simulate(world: World) -> None:
    ctrl = array(world, _CTRL)
    for k in range(len(ctrl)):
        ctrl[k] = f32(world.actions[k, 0])
    for _ in range(world.addresses[_FRAME_SKIP]):
        _call(world, _STEP)


@inline
def effort(world: World, weight: float) -> float:
    """The weighted sum of the squared actions, in their own precision as NumPy keeps it."""
    total = f32(0)
    for k in range(len(world.actions)):
        total += f32(world.actions[k, 0]) * f32(world.actions[k, 0])
    return float(f32(weight) * total)


@inline
def show(world: World, place: int, values: Doubles, limit: float) -> int:
    """Append values, clipped to plus and minus `limit`, to the observation. Gives the new end."""
    for k in range(len(values)):
        value = min(max(values[k], -limit), limit)
        if world.statistics.size:
            value = normalized(world, place + k, value)
        world.observations[place + k, 0] = value
    return place + len(values)


def _starts(env: Any, seeds: NDArray[np.int64]) -> Doubles:
    states = []
    for seed in seeds.tolist():
        env.reset(seed=seed)
        states.append(env.state_vector())
    return np.array(states)


def _scatter(env: Any, random: np.random.Generator) -> Doubles:
    qpos = env.init_qpos + random.uniform(-0.25, 0.25, env.model.nq)
    env.set_state(qpos, random.uniform(-12, 12, env.model.nv) * random.random())
    return np.array(env.state_vector())


def _addresses(env: Any) -> list[int]:
    functions = [getattr(_library(), name) for name in _FUNCTIONS]
    arrays = [getattr(env.data, name) for name in _ARRAYS]
    return [
        *(ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions),
        env.model._address,
        env.data._address,
        env.frame_skip,
        *(number for values in arrays for number in (values.ctypes.data, values.size)),
    ]


@functools.cache
def _library() -> ctypes.CDLL:
    folder = Path(mujoco.__file__).parent
    for path in (*folder.glob("libmujoco.so*"), *folder.glob("libmujoco.*dylib")):
        return ctypes.CDLL(str(path))
    raise StandsAside("MuJoCo's C library is not beside its Python package")


@inline
def _call(world: World, function: int) -> None:
    _call_at(world.addresses[function], world.addresses[_MODEL], world.addresses[_DATA])


# Addresses arrive as plain integers, since Numba caches no code that holds a ctypes function.
@intrinsic
def _call_at(_: Any, function: Any, model: Any, data: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, pointer]).as_pointer()
        callee = builder.inttoptr(arguments[0], kind)
        builder.call(callee, [builder.inttoptr(address, pointer) for address in arguments[1:]])
        return context.get_dummy_value()

    return numba.void(numba.int64, numba.int64, numba.int64), generate
