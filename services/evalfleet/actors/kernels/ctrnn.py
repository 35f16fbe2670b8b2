"""The CTRNN's step, up to the final tanh.

Cells: the state, its lower and upper limits, the layer that drives it, the output layer. Lanes
share them only in a chain.
Signals: the inputs, the activations, the drive, the outputs.
"""

from evalfleet.actors.kernels.activations import activate
from evalfleet.actors.kernels.lanes import Lanes
from evalfleet.actors.kernels.layers import Floats, copy, dense, rescale
from evalfleet.jit import inline
from evalfleet.jit.maths import clip, normal
from evalfleet.policies.network import LINEAR, SATURATED, Program


@inline
def forward(program: Program, lanes: Lanes) -> None:
    width = len(lanes.noise)
    step(program, lanes, lanes.cells, lanes.cells[program.sizes[1] * width :], width)


@inline
def step(program: Program, lanes: Lanes, memory: Floats, weights: Floats, copies: int) -> None:
    width = len(lanes.noise)
    inputs, neurons, outputs = program.sizes[0], program.sizes[1], program.sizes[2]
    inplace, delta_t, noise = program.sizes[3], program.constants[0], program.constants[1]
    size = neurons * width
    state, lower, upper = memory[:size], weights, weights[neurons * copies :]
    drive_layer = weights[2 * neurons * copies :]
    output_layer = drive_layer[(1 + inputs + neurons) * neurons * copies :]
    active = lanes.signals[inputs * width :][:size]
    drive = lanes.signals[inputs * width + size :]

    rescale(program.constants[2:], lanes.signals, width)
    copy(state, active)
    activate(program.activation, active)
    if inplace:
        copy(active, state)
    dense(drive_layer, lanes.signals, drive, inputs + neurons, neurons, width, copies, LINEAR)
    for k in range(size):
        state[k] += delta_t * drive[k]
    if noise:
        for k in range(size):
            draw, lanes.noise[k % width] = normal(lanes.noise[k % width])
            state[k] += noise * draw
    if copies == width:
        for k in range(size):
            state[k] = clip(state[k], lower[k], upper[k])
    else:
        for k in range(size):
            state[k] = clip(state[k], lower[k // width], upper[k // width])
    output = drive[size:]
    dense(output_layer, state, output, neurons, outputs, width, copies, LINEAR)
    for k in range(outputs * width):
        output[k] = clip(output[k], -SATURATED, SATURATED)  # type: ignore[arg-type]
