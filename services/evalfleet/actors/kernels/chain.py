"""One step of a chain.

Cells: each stage's memory, and then each one's weights. Signals: those of each stage, whose outputs
are the next one's inputs. Sizes: the whole memory's, and then those that `policies.chain` lists.
"""

from evalfleet.actors.kernels import ctrnn, images, mlp, recurrent
from evalfleet.actors.kernels.activations import activate, activate_beyond_relu
from evalfleet.actors.kernels.lanes import Lanes
from evalfleet.actors.kernels.layers import Floats, copy, rescale
from evalfleet.jit import inline
from evalfleet.policies.chain import (
    ACTIVATION,
    AFTER,
    CONSTANTS,
    FIRST_OUTPUT,
    HEADER,
    KIND,
    MEMORY,
    OUTPUT_COUNT,
    SIZES,
    WEIGHTS,
)
from evalfleet.policies.network import LINEAR, Activation, Kind, Program


@inline
def forward(program: Program, lanes: Lanes) -> None:
    width, copies = len(lanes.noise), lanes.copies
    memory, weights = lanes.cells, lanes.cells[program.sizes[0] * width :]
    row, constants, signals = program.sizes[1:], program.constants, lanes.signals
    while len(row):
        sizes, own = row[HEADER : HEADER + row[SIZES]], constants[: row[CONSTANTS]]
        stage = Program(row[KIND], row[ACTIVATION], row[FIRST_OUTPUT], sizes, own, program.controls)
        outputs = signals[row[FIRST_OUTPUT] * width :][: row[OUTPUT_COUNT] * width]
        _step(stage, Lanes(weights, signals, lanes.noise, lanes.actions, copies), memory, outputs)
        if row[AFTER] > Activation.RELU.value:
            activate_beyond_relu(row[AFTER], outputs)
        elif row[AFTER] != LINEAR:
            activate(row[AFTER], outputs)
        memory, weights = memory[row[MEMORY] * width :], weights[row[WEIGHTS] * copies :]
        signals, constants = signals[row[FIRST_OUTPUT] * width :], constants[row[CONSTANTS] :]
        row = row[HEADER + row[SIZES] :]


@inline
def _step(stage: Program, lanes: Lanes, memory: Floats, outputs: Floats) -> None:
    if stage.kind == Kind.MLP.value:
        mlp.forward(stage, lanes)
    elif stage.kind == Kind.CTRNN.value:
        ctrnn.step(stage, lanes, memory, lanes.cells, lanes.copies)
    elif stage.kind == Kind.CONV.value:
        images.convolve(stage, lanes)
    elif stage.kind == Kind.MAX_POOL.value:
        images.max_pool(stage, lanes)
    elif stage.kind == Kind.RESCALE.value:
        rescale(stage.constants, lanes.signals, len(lanes.noise))
    else:
        recurrent.step(stage, lanes, memory, lanes.cells)
        layers, size = stage.sizes[3], stage.sizes[5]
        copy(memory[(size - size // layers) * len(lanes.noise) :], outputs)  # The last layer's
