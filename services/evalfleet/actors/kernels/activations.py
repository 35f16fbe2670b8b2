"""The activations. Those beyond ReLU are made of tanh, so that loops over them vectorise."""

import numpy as np
from numpy.typing import NDArray

from evalfleet.jit import inline
from evalfleet.jit.maths import f32, septic, sigmoid, tanh
from evalfleet.policies.network import LEAKY_SLOPE, Activation

# A minimax fit of atanh(erf(x / sqrt(2))) / x in x**2 on [0, 6]. Beyond 6, erf is 1 in float32.
_ERF = tuple(
    map(
        f32,
        (
            *(-8.5772195e-12, 2.3162147e-09, -1.4497105e-07, 4.0950022e-06),
            *(-5.594474e-05, -3.1163251e-05, 0.036331842, 0.7978852),
        ),
    )
)


@inline
def activate(activation: int, values: NDArray[np.float32]) -> None:
    """Tanh or ReLU, which is all that the recurrent policies have."""
    if activation == Activation.TANH.value:
        for k in range(len(values)):
            values[k] = tanh(values[k])
    else:
        for k in range(len(values)):
            values[k] = _at_least(values[k], 0)


@inline
def activate_beyond_relu(activation: int, values: NDArray[np.float32]) -> None:
    if activation == Activation.ELU.value:
        for k in range(len(values)):
            half = tanh(f32(-0.5) * _at_least(-values[k], 0))
            values[k] = _at_least(values[k], 0) + (half + half) / (f32(1) - half)
    elif activation == Activation.GELU.value:
        for k in range(len(values)):
            x = -_at_least(-_at_least(values[k], -6), -6)
            erf = tanh(x * septic(_ERF, x * x))
            values[k] = _at_least(values[k], -6) * (f32(0.5) * erf + f32(0.5))
    elif activation == Activation.SILU.value:
        for k in range(len(values)):  # The bound keeps a large input from magnifying an error.
            values[k] = _at_least(values[k], -18) * sigmoid(values[k])
    elif activation == Activation.LEAKY_RELU.value:
        for k in range(len(values)):
            values[k] *= f32(LEAKY_SLOPE) if values[k] < 0 else f32(1)
    else:
        for k in range(len(values)):
            values[k] = sigmoid(values[k])


@inline
def _at_least(x: np.float32, low: int) -> np.float32:
    """NaN stays NaN."""
    return f32(low) if x < f32(low) else x
