"""The MLP's forward pass. `sizes` holds each layer's size, from the input to the output."""

from evalfleet.jit import inline
from evalfleet.policies.kernels.lanes import Lanes
from evalfleet.policies.kernels.layers import activate, dense
from evalfleet.policies.network import Program


@inline
def forward(program: Program, lanes: Lanes) -> None:
    width = len(lanes.noise)
    cells, source = lanes.cells, lanes.signals
    for layer in range(len(program.sizes) - 1):
        inputs, outputs = program.sizes[layer], program.sizes[layer + 1]
        if layer:
            activate(program.activation, source[: inputs * width])
        target = source[inputs * width :]
        dense(cells, source, target, inputs, outputs, width)
        cells, source = cells[(inputs + 1) * outputs * width :], target
