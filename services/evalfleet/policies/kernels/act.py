"""From observations to actions, for any policy."""

import numpy as np
from numpy.typing import NDArray

from evalfleet.core.weights import Matrix
from evalfleet.jit import kernel
from evalfleet.policies.kernels import controls, ctrnn, mlp
from evalfleet.policies.kernels.lanes import Lanes, allocate, begin
from evalfleet.policies.network import Kind, Network, Program


@kernel
def act(program: Program, lanes: Lanes) -> None:
    """Read each lane's observation from its first signals, and write its action."""
    if program.kind == Kind.MLP.value:
        mlp.forward(program, lanes)
    else:
        ctrnn.forward(program, lanes)
    controls.decide(program, lanes)


class Actors:
    """A policy for each of `count` environments that are stepped from Python.

    Attributes:
        inputs: `(count, signals)`. An observation goes at the head of its row.
        actions: `(count, controls)`, written by `act`.
    """

    def __init__(self, network: Network, count: int) -> None:
        self._lanes = allocate(network, 1, count)
        self._playing = np.zeros(count, np.bool_)
        # Numba takes plain arguments several times faster than tuples.
        self._arguments = (*network.program, *self._lanes, self._playing)
        self.inputs = self._lanes.signals
        self.actions = self._lanes.actions[:, :, 0]
        self.act()  # Compiles now, so that no episode is charged for it.
        self.begin(0, np.empty(0, np.float32), 0)
        self.end(0)

    def begin(self, slot: int, cells: Matrix, seed: int) -> None:
        _begin_one(*self._lanes, slot, cells, seed)
        self._playing[slot] = True

    def end(self, slot: int) -> None:
        self._playing[slot] = False

    def act(self) -> None:
        _act_each(*self._arguments)


@kernel
def _begin_one(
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
def _act_each(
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
