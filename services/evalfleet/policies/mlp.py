"""The feed-forward policy."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

import numpy as np

from evalfleet.policies.interface import OUTPUTS, Interface
from evalfleet.policies.network import (
    MLP_ACTIVATIONS,
    Architecture,
    Kind,
    Network,
    Program,
    check_cells,
    layer_cells,
)
from evalfleet.policies.origin import check_origin
from evalfleet.spec import checks, limits
from evalfleet.spec.weights import Matrix


@dataclass(frozen=True)
class MLP(Architecture):
    """A feed-forward network whose input and output sizes come from the environment.

    A row of weights is laid out as torch's `parameters_to_vector` does it: for each layer the
    `(out, in)` matrix row by row, then the bias.

    Args:
        hidden: The hidden layers' sizes. `()` is a linear policy.
        activation: Applied after each hidden layer. Each is torch's function with its defaults.
        output: For a Box, `"clip"` clips to its bounds; `"tanh"` squashes and rescales to them.
        bias: Whether the layers have biases.
        output_limit: If given, each output for a Box is first clamped to plus and minus this.
        origin_json: Set by the loaders of checkpoints: the spaces that the agent was trained on,
            and how it samples. It does not count when two policies are compared.
    """

    hidden: Sequence[int] = ()
    activation: Literal["tanh", "relu", "elu", "gelu", "silu", "leaky_relu", "sigmoid"] = "tanh"
    output: Literal["clip", "tanh"] = "clip"
    bias: bool = True
    output_limit: float | None = None
    origin_json: str = field(default="", kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        check_origin(self.origin_json)
        checks.set_fields(
            self,
            hidden=checks.integers(
                "hidden", self.hidden, 1, limits.LAYER_WIDTH, most=limits.LAYERS
            ),
            activation=checks.choice("activation", self.activation, MLP_ACTIVATIONS),
            output=checks.choice("output", self.output, OUTPUTS),
            bias=checks.flag("bias", self.bias),
        )
        if self.output_limit is not None:
            checks.set_fields(
                self, output_limit=checks.positive("output_limit", self.output_limit, 1e38)
            )
        check_cells(sum(inputs * outputs for inputs, outputs in pairwise(self.hidden)))

    def structure(self) -> Hashable:
        return self, self.origin_json

    def network(self, interface: Interface) -> Network:
        sizes = [interface.inputs, *self.hidden, interface.outputs]
        layers = list(pairwise(sizes))
        count = check_cells(sum((inputs + 1) * outputs for inputs, outputs in layers))

        def unpack(weights: Matrix) -> Matrix:
            cells = rest = np.empty((len(weights), count), np.float32)
            for inputs, outputs in layers:
                matrix, weights = weights[:, : inputs * outputs], weights[:, inputs * outputs :]
                bias = None
                if self.bias:
                    bias, weights = weights[:, :outputs], weights[:, outputs:]
                own, rest = rest[:, : (inputs + 1) * outputs], rest[:, (inputs + 1) * outputs :]
                layer_cells(matrix.reshape(-1, outputs, inputs), bias, out=own)
            return cells

        return Network(
            program=Program(
                kind=int(Kind.MLP),
                activation=int(MLP_ACTIVATIONS[self.activation]),
                first_output=sum(sizes[:-1]),
                sizes=np.array(sizes, np.int64),
                constants=np.empty(0, np.float32),
                controls=interface.control_table(OUTPUTS[self.output], self.output_limit),
            ),
            num_params=sum((inputs + self.bias) * outputs for inputs, outputs in layers),
            cells=count,
            signals=sum(sizes),
            unpack=unpack,
        )
