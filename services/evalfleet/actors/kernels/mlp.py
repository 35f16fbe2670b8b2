"""The MLP's forward pass. `sizes` holds each layer's size, from the input to the output."""

from evalfleet.actors.kernels.activations import activate_beyond_relu
from evalfleet.actors.kernels.lanes import Lanes
from evalfleet.actors.kernels.layers import dense
from evalfleet.jit import inline
from evalfleet.policies.network import LINEAR, Activation, Program


@inline
def forward(program: Program, lanes: Lanes) -> None:
    width, copies, layers = len(lanes.noise), lanes.copies, len(program.sizes) - 1
    cells, source = lanes.cells, lanes.signals
    for layer in range(layers):
        inputs, outputs = program.sizes[layer], program.sizes[layer + 1]
        activation = program.activation if layer + 1 < layers else LINEAR
        target, apart = source[inputs * width :], activation > Activation.RELU.value
        fused = LINEAR if apart else activation
        dense(cells, source, target, inputs, outputs, width, copies, fused)
        if apart:
            activate_beyond_relu(activation, target[: outputs * width])
        cells, source = cells[(inputs + 1) * outputs * copies :], target
