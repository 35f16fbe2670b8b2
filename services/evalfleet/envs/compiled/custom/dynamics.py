"""Makes `Dynamics` from an operator's form. The kernels call its functions by address.

The state is those functions' outputs, and then the bytes of the record that they take as `env`.
"""

import functools
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from evalfleet.envs.compiled.custom.functions import (
    OBSERVATION,
    REWARD,
    TERMINATED,
    Functions,
    compile_form,
)
from evalfleet.envs.compiled.custom.registration import CustomDynamics
from evalfleet.envs.compiled.dynamics import Doubles, Dynamics, World, kernel_for
from evalfleet.envs.compiled.foreign import call_c
from evalfleet.jit import inline
from evalfleet.spec.errors import Unsupported

_ADVANCE, _OBSERVE = range(2)


@functools.cache
def dynamics_of(form: CustomDynamics) -> Dynamics:
    compiled: dict[object, Functions] = {}

    def scatter(env: Any, random: np.random.Generator) -> Doubles:
        for name, reach in form.state.items():
            shape = np.shape(getattr(env, name))
            if isinstance(reach, range):
                value = reach.start + reach.step * random.integers(len(reach), size=shape)
            else:
                value = random.uniform(*reach, shape)
            setattr(env, name, value if shape else value.item())
        return _state(form, env)

    def addresses(env: Any) -> list[int]:
        record, actions, observations = _record(form, env), env.action_space, env.observation_space
        layout = record.dtype, actions.shape, actions.dtype, observations.shape, observations.dtype
        if layout not in compiled:
            compiled[layout] = compile_form(form, record, actions, observations)
        return [function.address for function in compiled[layout]]

    return Dynamics(
        entry_point=form.spec.entry_point,
        options=frozenset(form.constants),
        info=None,
        addresses=addresses,
        state_of=functools.partial(_state, form),
        scatter=scatter,
        begin=kernel_for(_call, begin),
        step=kernel_for(_call, step),
        wide=False,  # An idle lane would step their code past the end of its episode.
    )


def _record(form: CustomDynamics, env: Any) -> NDArray[np.void]:
    values = {}
    for name in (*form.state, *form.constants):
        value = np.asarray(getattr(env, name))
        if value.dtype.kind not in "biuf":
            raise Unsupported(f"its attribute {name!r} is no number or array: {value.tolist()!r}")
        values[name] = value.astype("i8" if isinstance(form.state.get(name), range) else "f8")
    fields = [(name, value.dtype, value.shape) for name, value in values.items()]
    return np.array([tuple(values.values())], np.dtype(fields, align=True))


def _state(form: CustomDynamics, env: Any) -> Doubles:
    outputs = np.zeros(OBSERVATION + spaces.flatdim(env.observation_space))
    return np.concatenate([outputs, _record(form, env).view(np.float64)])


def begin(world: World, lane: int) -> None:
    _show(world)


def step(world: World) -> None:
    _call(world, _ADVANCE)
    world.rewards[0], world.terminated[0] = world.state[REWARD, 0], world.state[TERMINATED, 0]
    _show(world)


@inline
def _show(world: World) -> None:
    _call(world, _OBSERVE)
    for k in range(len(world.observations)):
        world.observations[k, 0] = world.state[OBSERVATION + k, 0]


@inline
def _call(world: World, function: int) -> None:
    record = world.state[OBSERVATION + len(world.observations) :]
    pointers = record.ctypes.data, world.actions.ctypes.data, world.state.ctypes.data
    call_c(world.addresses[function], pointers)
