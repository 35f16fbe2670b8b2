"""One step of an Elman network, a GRU or an LSTM, with torch's order of gates.

Cells: each layer's state (an LSTM's `h`, then its `c`); each layer's input and recurrent weights;
the output layer. Signals: the inputs, the gates' two summands, the outputs.
"""

import numpy as np

from evalfleet.actors.kernels.activations import activate
from evalfleet.actors.kernels.lanes import Lanes
from evalfleet.actors.kernels.layers import Floats, dense
from evalfleet.jit import inline
from evalfleet.jit.maths import sigmoid, tanh
from evalfleet.policies.network import LINEAR, Kind, Program


@inline
def forward(program: Program, lanes: Lanes) -> None:
    step(program, lanes, lanes.cells, lanes.cells[program.sizes[5] * len(lanes.noise) :])


@inline
def step(program: Program, lanes: Lanes, states: Floats, cells: Floats) -> None:
    width, copies = len(lanes.noise), lanes.copies
    inputs, hidden, outputs = program.sizes[0], program.sizes[1], program.sizes[2]
    layers, gates, memory = program.sizes[3], program.sizes[4], program.sizes[5]
    size, source = hidden * width, lanes.signals
    fed = lanes.signals[inputs * width :]
    kept = fed[gates * width :]
    for layer in range(layers):
        state = states[layer * (memory // layers) * width :]
        dense(cells, source, fed, inputs, gates, width, copies, LINEAR)
        cells = cells[(inputs + 1) * gates * copies :]
        dense(cells, state, kept, hidden, gates, width, copies, LINEAR)
        cells = cells[(hidden + 1) * gates * copies :]
        if program.kind == Kind.LSTM.value:
            _lstm(fed, kept, state, size)
        elif program.kind == Kind.GRU.value:
            _gru(fed, kept, state, size)
        else:
            for k in range(size):
                state[k] = fed[k] + kept[k]
            activate(program.activation, state[:size])
        source, inputs = state, hidden
    dense(cells, source, kept[gates * width :], hidden, outputs, width, copies, LINEAR)


@inline
def _gru(fed: Floats, kept: Floats, state: Floats, size: int) -> None:
    for k in range(2 * size):
        fed[k] = sigmoid(fed[k] + kept[k])
    update, fed_new, kept_new = fed[size:], fed[2 * size :], kept[2 * size :]
    for k in range(size):
        new = tanh(fed_new[k] + fed[k] * kept_new[k])
        state[k] = (np.float32(1) - update[k]) * new + update[k] * state[k]


@inline
def _lstm(fed: Floats, kept: Floats, state: Floats, size: int) -> None:
    for k in range(4 * size):
        fed[k] += kept[k]
    forget, new, show, cell = fed[size:], fed[2 * size :], fed[3 * size :], state[size:]
    for k in range(size):
        cell[k] = sigmoid(forget[k]) * cell[k] + sigmoid(fed[k]) * tanh(new[k])
    for k in range(size):
        state[k] = sigmoid(show[k]) * tanh(cell[k])
