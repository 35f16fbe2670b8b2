"""From observations to actions, for any policy."""

import numpy as np
from numpy.typing import NDArray

from evalfleet.core.weights import Matrix
from evalfleet.jit import inline, kernel
from evalfleet.jit.maths import normal
from evalfleet.policies.kernels import controls, ctrnn, mlp, recurrent
from evalfleet.policies.kernels.lanes import Lanes, begin
from evalfleet.policies.network import Kind, Program


@inline
def think(program: Program, lanes: Lanes) -> None:
    """Read each lane's observation from its first signals, and write its action."""
    if program.kind == Kind.MLP.value:
        mlp.forward(program, lanes)
    elif program.kind == Kind.CTRNN.value:
        ctrnn.forward(program, lanes)
    else:
        recurrent.forward(program, lanes)
    outputs = lanes.signals[program.first_output * len(lanes.noise) :]
    controls.decide(program.controls, outputs, lanes.noise, lanes.actions)


@kernel
def act(program: Program, lanes: Lanes) -> None:
    """`think`, compiled once for every caller on the CPU."""
    think(program, lanes)


@kernel
def begin_one(
    cells: Matrix,
    signals: Matrix,
    noise: NDArray[np.uint64],
    actions: NDArray[np.float64],
    slot: int,
    candidate: Matrix,
    seed: int,
) -> None:
    begin(Lanes(cells[slot], signals[slot], noise[slot], actions[slot]), 0, candidate, seed)


@kernel
def act_each(
    kind: int,
    activation: int,
    first_output: int,
    sizes: NDArray[np.int64],
    constants: NDArray[np.float32],
    table: NDArray[np.float64],
    cells: Matrix,
    signals: Matrix,
    noise: NDArray[np.uint64],
    actions: NDArray[np.float64],
    playing: NDArray[np.bool_],
) -> None:
    program = Program(kind, activation, first_output, sizes, constants, table)
    for slot in range(len(playing)):
        if playing[slot]:
            act(program, Lanes(cells[slot], signals[slot], noise[slot], actions[slot]))


@kernel
def decide_each(
    table: NDArray[np.float64],
    outputs: Matrix,
    seats: NDArray[np.int64],
    noise: NDArray[np.uint64],
    actions: NDArray[np.float64],
) -> None:
    """For a network that ran elsewhere: row `i` of `outputs` decides the action of `seats[i]`."""
    for i in range(len(seats)):
        controls.decide(table, outputs[i], noise[seats[i] : seats[i] + 1], actions[seats[i]])


@kernel
def draw_each(
    noise: NDArray[np.uint64], seats: NDArray[np.int64], inputs: Matrix, draws: int
) -> None:
    """For a network that runs elsewhere: end each seat's inputs with its next normal numbers."""
    for seat in seats:
        for k in range(inputs.shape[1] - draws, inputs.shape[1]):
            inputs[seat, k], noise[seat] = normal(noise[seat])
