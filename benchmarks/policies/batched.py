"""Forward passes from (candidates, episodes, inputs) to (candidates, episodes, outputs)."""

import numpy as np

from benchmarks.policies.layout import CTRNN, MLP, Array


class BatchedMLP:
    def __init__(self, policy: MLP, weights: Array) -> None:
        self._layers = [
            (np.ascontiguousarray(matrix.swapaxes(1, 2)), bias[:, None])
            for matrix, bias in policy.unpack(weights)
        ]

    def __call__(self, observations: Array) -> Array:
        x = observations.astype(np.float32, copy=False)
        for matrix, bias in self._layers[:-1]:
            x = np.tanh(x @ matrix + bias)
        matrix, bias = self._layers[-1]
        return x @ matrix + bias

    def keep(self, candidates: Array) -> None:
        """Drop the candidates whose entry in the mask is false."""
        self._layers = [(matrix[candidates], bias[candidates]) for matrix, bias in self._layers]


class BatchedCTRNN:
    def __init__(self, policy: CTRNN, weights: Array) -> None:
        v, w, self._t, y0 = policy.unpack(weights)
        self._v = policy.delta_t * v.swapaxes(1, 2)
        self._w = policy.delta_t * w.swapaxes(1, 2)
        self._y = y0[:, None]
        self._bounds = policy.bounds

    def __call__(self, observations: Array) -> Array:
        y = self._y + np.tanh(self._y) @ self._w + observations @ self._v
        self._y = y.clip(*self._bounds)
        return np.tanh(self._y @ self._t)

    def keep(self, candidates: Array) -> None:
        """Drop the candidates whose entry in the mask is false."""
        self._v, self._w, self._t, self._y = (
            array[candidates] for array in (self._v, self._w, self._t, self._y)
        )


def start(policy: MLP | CTRNN, weights: Array) -> BatchedMLP | BatchedCTRNN:
    """Return the map from observations to raw outputs, with fresh state."""
    if isinstance(policy, MLP):
        return BatchedMLP(policy, weights)
    return BatchedCTRNN(policy, weights)
