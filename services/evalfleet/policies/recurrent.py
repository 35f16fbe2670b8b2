"""The discrete-time recurrent policies: Elman's network, the GRU and the LSTM."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from evalfleet.policies.interface import OUTPUTS, Interface
from evalfleet.policies.network import (
    ACTIVATIONS,
    Activation,
    Architecture,
    Kind,
    Network,
    Program,
    check_cells,
    layer_cells,
)
from evalfleet.spec import checks, limits
from evalfleet.spec.weights import Matrix


@dataclass(frozen=True)
class _Recurrent(Architecture):
    hidden: int
    _: KW_ONLY
    layers: int = 1
    output: Literal["clip", "tanh"] = "clip"
    bias: bool = True

    _kind: ClassVar[Kind]
    _gates: ClassVar[int]
    _states: ClassVar[int] = 1

    def __post_init__(self) -> None:
        checks.set_fields(
            self,
            hidden=checks.integer("hidden", self.hidden, 1, limits.NEURONS),
            layers=checks.integer("layers", self.layers, 1, limits.LAYERS),
            output=checks.choice("output", self.output, OUTPUTS),
            bias=checks.flag("bias", self.bias),
        )

    def network(self, interface: Interface) -> Network:
        inputs, n, outputs = interface.inputs, self.hidden, interface.outputs
        gates, memory = self._gates * n, self._states * self.layers * n
        sources = [inputs, *[n] * (self.layers - 1)]
        groups = [[(gates, source), (gates, n)] for source in sources] + [[(outputs, n)]]
        shapes = [shape for group in groups for shape in group]
        return Network(
            program=Program(
                kind=int(self._kind),
                activation=int(self._activation()),
                first_output=inputs + 2 * gates,
                sizes=np.array([inputs, n, outputs, self.layers, gates, memory], np.int64),
                constants=np.empty(0, np.float32),
                controls=interface.control_table(OUTPUTS[self.output]),
            ),
            num_params=sum(rows * (columns + self.bias) for rows, columns in shapes),
            cells=check_cells(memory + sum(rows * (columns + 1) for rows, columns in shapes)),
            signals=inputs + 2 * gates + outputs,
            memory=memory,
            unpack=partial(_unpack, groups, self.bias, memory),
        )

    def _activation(self) -> Activation:
        return Activation.TANH


@dataclass(frozen=True)
class Elman(_Recurrent):
    """`torch.nn.RNN` and then `torch.nn.Linear`, laid out as their `parameters_to_vector`.

    Args:
        hidden: The size of each layer's state, which starts every episode at zero.
        layers: How many layers are stacked.
        output: For a Box, `"clip"` clips to its bounds; `"tanh"` squashes and rescales to them.
        bias: Whether the layers, the linear one too, have biases.
        activation: The recurrent layers' non-linearity.
    """

    _: KW_ONLY
    activation: Literal["tanh", "relu"] = "tanh"

    _kind = Kind.ELMAN
    _gates = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.choice("activation", self.activation, ACTIVATIONS)

    def _activation(self) -> Activation:
        return ACTIVATIONS[self.activation]


@dataclass(frozen=True)
class GRU(_Recurrent):
    """`torch.nn.GRU` and then `torch.nn.Linear`. The arguments are as for `Elman`."""

    _kind = Kind.GRU
    _gates = 3


@dataclass(frozen=True)
class LSTM(_Recurrent):
    """`torch.nn.LSTM` and then `torch.nn.Linear`. The arguments are as for `Elman`."""

    _kind = Kind.LSTM
    _gates = 4
    _states = 2


def _unpack(
    groups: list[list[tuple[int, int]]], biased: bool, memory: int, weights: Matrix
) -> Matrix:
    """In a row, each group has its matrices first and then their biases."""

    def take(*shape: int) -> Matrix:
        nonlocal weights
        size = int(np.prod(shape))
        head, weights = weights[:, :size], weights[:, size:]
        return head.reshape(len(head), *shape)

    cells = [np.zeros((len(weights), memory), np.float32)]
    for group in groups:
        matrices = [take(*shape) for shape in group]
        biases = [take(rows) if biased else None for rows, _ in group]
        cells += map(layer_cells, matrices, biases)
    return np.concatenate(cells, axis=1)
