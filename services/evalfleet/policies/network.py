"""A policy sized for one environment, in the form that the kernels run.

An episode in progress has *cells*, its memory followed by its unpacked weights, and *signals*,
its inputs followed by what each layer computes. Its outputs are the last signals.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalfleet.policies.interface import Interface
from evalfleet.spec import checks, limits
from evalfleet.spec.code import Code
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import Matrix

# From here on tanh is 1 in float64. A CTRNN takes the argmax after its tanh, so such outputs tie.
SATURATED = np.float32(19.0625)


class Kind(IntEnum):
    MLP = 0
    CTRNN = 1
    ELMAN = 2
    GRU = 3
    LSTM = 4
    OWN = 5
    CHAIN = 6
    # These are only stages of a chain.
    CONV = 7
    MAX_POOL = 8
    RESCALE = 9


class Activation(IntEnum):
    TANH = 0
    RELU = 1
    ELU = 2
    GELU = 3
    SILU = 4
    LEAKY_RELU = 5
    SIGMOID = 6


MLP_ACTIVATIONS = {one.name.lower(): one for one in Activation}
ACTIVATIONS = {"tanh": Activation.TANH, "relu": Activation.RELU}  # Those of every other policy.
LEAKY_SLOPE = 0.01
LINEAR = -1  # In place of an activation.


class Program(NamedTuple):
    """What every candidate shares. Each kind gives `sizes` and `constants` its own meaning."""

    kind: int
    activation: int
    first_output: int
    sizes: NDArray[np.int64]
    constants: NDArray[np.float32]
    controls: NDArray[np.float64]


@dataclass(frozen=True, kw_only=True)
class Network:
    """`unpack` turns `(candidates, num_params)` weights into `(candidates, cells)`."""

    program: Program
    num_params: int
    cells: int
    signals: int
    memory: int = 0
    draws: int = 0  # of noise, at each step
    unpack: Callable[[Matrix], Matrix]
    forward: Code | None = None  # The user's own function, which runs one lane at a time


class Architecture(Policy, ABC):
    """A policy that the kernels can run."""

    @abstractmethod
    def network(self, interface: Interface) -> Network:
        """Raises InvalidJobError if the policy cannot serve these spaces."""


class TorchPolicy(Policy):
    """A policy that the torch engine runs as a module, and the compiled engine cannot."""

    output: str


def layer_cells(matrix: Matrix, bias: Matrix | None, out: Matrix | None = None) -> Matrix:
    """From `(candidates, out, in)` and `(candidates, out)`: the bias, then input by input."""
    candidates, outputs, inputs = matrix.shape
    if out is None:
        out = np.empty((candidates, (1 + inputs) * outputs), np.float32)
    cells = out.reshape(candidates, 1 + inputs, outputs)  # A view, since it only splits an axis.
    cells[:, 0] = 0 if bias is None else bias
    cells[:, 1:] = matrix.transpose(0, 2, 1)
    return out


def check_cells(cells: int) -> int:
    if cells > limits.POLICY_PARAMETERS:
        raise checks.invalid("policy", f"at most {limits.POLICY_PARAMETERS:,} parameters", cells)
    return cells
