"""The CTRNN's step, up to the final tanh.

Cells: the state, its lower and upper limits, the layer that drives it, the output layer. Lanes
cannot share them.
Signals: the inputs, the activations, the drive, the outputs.
"""

from evalfleet.actors.kernels.activations import activate
from evalfleet.actors.kernels.lanes import Lanes
from evalfleet.actors.kernels.layers import LINEAR, Floats, copy, dense
from evalfleet.jit import inline
from evalfleet.jit.maths import clip, normal
from evalfleet.policies.network import SATURATED, Program


@inline
def forward(program: Program, lanes: Lanes) -> None:
    width = len(lanes.noise)
    inputs, neurons, outputs = program.sizes[0], program.sizes[1], program.sizes[2]
    inplace, delta_t, noise = program.sizes[3], program.constants[0], program.constants[1]
    size = neurons * width
    state, lower, upper = lanes.cells[:size], lanes.cells[size:], lanes.cells[2 * size :]
    drive_layer = lanes.cells[3 * size :]
    output_layer = drive_layer[(1 + inputs + neurons) * size :]
    active = lanes.signals[inputs * width :][:size]
    drive = lanes.signals[inputs * width + size :]

    _normalize(program.constants[2:], lanes.signals, width)
    copy(state, active)
    activate(program.activation, active)
    if inplace:
        copy(active, state)
    dense(drive_layer, lanes.signals, drive, inputs + neurons, neurons, width, width, LINEAR)
    for k in range(size):
        state[k] += delta_t * drive[k]
    if noise:
        for k in range(size):
            draw, lanes.noise[k % width] = normal(lanes.noise[k % width])
            state[k] += noise * draw
    for k in range(size):
        state[k] = clip(state[k], lower[k], upper[k])
    output = drive[size:]
    dense(output_layer, state, output, neurons, outputs, width, width, LINEAR)
    for k in range(outputs * width):
        output[k] = clip(output[k], -SATURATED, SATURATED)  # type: ignore[arg-type]


@inline
def _normalize(scales_and_shifts: Floats, signals: Floats, width: int) -> None:
    for i in range(len(scales_and_shifts) // 2):
        scale, shift = scales_and_shifts[2 * i], scales_and_shifts[2 * i + 1]
        values = signals[i * width :]
        for lane in range(width):
            values[lane] = values[lane] * scale + shift
