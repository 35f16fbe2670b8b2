"""Forward passes for one episode, with as few NumPy calls a step as they can have."""

from collections.abc import Callable

import numpy as np

from benchmarks.policies.layout import CTRNN, MLP, Array

Forward = Callable[[Array], Array]


def start(policy: MLP | CTRNN, row: Array) -> Forward:
    """Return the map from an observation to the raw output, with fresh state."""
    return _mlp(policy, row) if isinstance(policy, MLP) else _ctrnn(policy, row)


def _mlp(policy: MLP, row: Array) -> Forward:
    *hidden, (last_matrix, last_bias) = policy.unpack(row)

    def forward(observation: Array) -> Array:
        x = observation.astype(np.float32, copy=False)
        for matrix, bias in hidden:
            x = np.tanh(matrix.dot(x) + bias)
        return last_matrix.dot(x) + last_bias

    return forward


def _ctrnn(policy: CTRNN, row: Array) -> Forward:
    v, w, t, y = policy.unpack(row)
    v, w = policy.delta_t * v, policy.delta_t * w
    low, high = policy.bounds

    def forward(observation: Array) -> Array:
        nonlocal y
        y = np.minimum(np.maximum(y + w.dot(np.tanh(y)) + v.dot(observation), low), high)
        return np.tanh(y.dot(t))

    return forward
