"""How a row of weights is cut into matrices. Leading dimensions are kept."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class MLP:
    """Tanh hidden layers and a linear last one. `sizes` runs from the input to the output."""

    sizes: tuple[int, ...]

    @property
    def num_params(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.sizes))

    def unpack(self, rows: Array) -> list[tuple[Array, Array]]:
        """Return each layer's (out, in) matrix and bias, as `parameters_to_vector` orders them."""
        layers = []
        for inputs, outputs in pairwise(self.sizes):
            end = outputs * inputs
            matrix = rows[..., :end].reshape(*rows.shape[:-1], outputs, inputs)
            layers.append((matrix, rows[..., end : end + outputs]))
            rows = rows[..., end + outputs :]
        return layers


@dataclass(frozen=True)
class NatureCNN:
    """The network of DQN, on four frames of 84 by 84."""

    actions: int

    @property
    def num_params(self) -> int:
        layers = (4 * 8 * 8, 32), (32 * 4 * 4, 64), (64 * 3 * 3, 64), (64 * 7 * 7, 512)
        return sum((inputs + 1) * outputs for inputs, outputs in (*layers, (512, self.actions)))


@dataclass(frozen=True)
class CTRNN:
    """A dense tanh CTRNN with an evolved initial state, fixed bounds and a negative diagonal."""

    inputs: int
    outputs: int
    brain: dict[str, Any]

    @property
    def neurons(self) -> int:
        return int(self.brain["number_neurons"])

    @property
    def delta_t(self) -> float:
        return float(self.brain["delta_t"])

    @property
    def bounds(self) -> tuple[float, float]:
        return self.brain["clipping_range_min"], self.brain["clipping_range_max"]

    @property
    def num_params(self) -> int:
        return self.neurons * (self.inputs + self.neurons + self.outputs + 1)

    def unpack(self, rows: Array) -> tuple[Array, Array, Array, Array]:
        """Return V (neurons, inputs), W (neurons, neurons), T (neurons, outputs) and y0."""
        n = self.neurons
        ends = n * np.cumsum([self.inputs, n, self.outputs])
        # A float64 copy matches MuJoCo's observations, so that no step pays for a cast.
        *matrices, y0 = np.split(rows.astype(np.float64), ends, axis=-1)
        v, w, t = (matrix.reshape(*rows.shape[:-1], n, -1) for matrix in matrices)
        diagonal = np.arange(n)
        w[..., diagonal, diagonal] = -np.abs(w[..., diagonal, diagonal])
        return v, w, t, y0
