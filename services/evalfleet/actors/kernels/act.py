"""From observations to actions, for any policy."""

import functools
import math
from collections.abc import Callable

import numpy as np
from numba import types
from numpy.typing import NDArray

from evalfleet.actors.kernels import chain, controls, ctrnn, mlp, recurrent
from evalfleet.actors.kernels.exploration import sometimes_at_random
from evalfleet.actors.kernels.lanes import LANES, PROGRAM, Lanes
from evalfleet.actors.kernels.own import own_forward
from evalfleet.jit import inline, kernel
from evalfleet.jit.maths import normal
from evalfleet.jit.narrow import narrowed
from evalfleet.jit.routines import Routine, call, record, reference
from evalfleet.policies.network import Kind, Network, Program
from evalfleet.spec.weights import Matrix

_FAMILIES = {Kind.MLP: mlp, Kind.CTRNN: ctrnn, Kind.CHAIN: chain}


def forward_of(kind: int) -> Callable[[Program, Lanes], None]:
    """What reads each lane's observation from its first signals, and writes its last ones."""
    return _FAMILIES.get(Kind(kind), recurrent).forward  # type: ignore[no-any-return]


@inline
def decide(program: Program, lanes: Lanes) -> None:
    """From each lane's last signals to its action."""
    outputs = lanes.signals[program.first_output * len(lanes.noise) :]
    controls.decide(program.controls, outputs, lanes.noise, lanes.actions)


def _choose(program: Program, lanes: Lanes) -> None:
    outputs = lanes.signals[program.first_output * len(lanes.noise) :]
    controls.choose(program.controls, outputs, lanes.actions)


def addresses(network: Network, narrow: bool = False) -> tuple[int, int]:
    """Of the two routines that make a policy act. Each is compiled when it is first wanted.

    `narrow` is for a caller that runs Python or MuJoCo between the steps, as `jit.narrow` explains.
    """
    program, own = network.program, network.forward
    first = own_forward(own) if own else _routine(forward_of(program.kind), narrow)
    last = _choose if controls.is_plain(program.controls) else decide
    return first.address, _routine(last).address


@functools.cache
def _routine(function: Callable[[Program, Lanes], None], narrow: bool = False) -> Routine:
    return Routine(narrowed(function) if narrow else function, PROGRAM, LANES)


def _act_each(
    forward: int, decide: int, program: Program, slots: Lanes, playing: NDArray[np.bool_]
) -> bool:
    """Each slot is one lane. Gives whether any new action is NaN."""
    shared, has_nan = reference(program), False
    for k in range(len(playing)):
        if playing[k]:
            own = Lanes(slots.cells[k], slots.signals[k], slots.noise[k], slots.actions[k], 1)
            its_lanes = reference(own)
            call(forward, shared, its_lanes)
            call(decide, shared, its_lanes)
            for control in range(len(own.actions)):
                has_nan |= math.isnan(own.actions[control, 0])
    return has_nan


_SLOTS = record(
    Lanes, *[types.float32[:, ::1]] * 2, types.uint64[:, ::1], types.float64[:, :, ::1], types.int64
)
act_each = Routine(_act_each, types.int64, types.int64, PROGRAM, _SLOTS, types.boolean[::1])


@kernel
def decide_each(
    table: NDArray[np.float64],
    outputs: Matrix,
    slots: NDArray[np.int64],
    noise: NDArray[np.uint64],
    actions: NDArray[np.float64],
) -> None:
    """For a network that ran elsewhere: row `i` of `outputs` decides the action of `slots[i]`."""
    for i in range(len(slots)):
        controls.decide(table, outputs[i], noise[slots[i] : slots[i] + 1], actions[slots[i]])


def _decide_one(
    table: NDArray[np.float64],
    outputs: Matrix,
    noise: NDArray[np.uint64],
    actions: NDArray[np.float64],
) -> bool:
    """The same for one lane. Gives whether the action is NaN."""
    controls.decide(table, outputs, noise, actions)
    has_nan = False
    for control in range(len(actions)):
        has_nan |= math.isnan(actions[control, 0])
    return has_nan


_TABLE, _NOISE = types.float64[:, ::1], types.uint64[::1]
decide_one = Routine(_decide_one, _TABLE, types.float32[::1], _NOISE, _TABLE)
explore_one = Routine(sometimes_at_random, _TABLE, _TABLE, _NOISE)


@kernel
def draw_each(
    noise: NDArray[np.uint64], slots: NDArray[np.int64], inputs: Matrix, draws: int
) -> None:
    """For a network that runs elsewhere: end each slot's inputs with its next normal numbers."""
    for slot in slots:
        for k in range(inputs.shape[1] - draws, inputs.shape[1]):
            inputs[slot, k], noise[slot] = normal(noise[slot])
