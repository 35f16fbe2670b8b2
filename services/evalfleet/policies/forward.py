"""An MLP's raw outputs on the caller's machine, for fitting and planning between jobs."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.policies.mlp import MLP
from evalfleet.policies.network import LEAKY_SLOPE
from evalfleet.policies.preprocessing import normalizer, statistics
from evalfleet.policies.wrappers import Contextual, find, innermost
from evalfleet.spec import checks
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import Matrix, as_matrix


def forward(
    policy: Policy, weights: Any, states: Any, contexts: Any = None, *, chunk: int = 16_384
) -> NDArray[np.float32]:
    """`(states, outputs)`, or `(states, contexts, outputs)` for a Contextual policy.

    Args:
        policy: An MLP, wrapped or not.
        weights: The network's `(n,)` row, with no context at its end.
        states: `(states, inputs)`, flat as the policy sees them.
        chunk: The most pairs of a state and a context in memory at once, besides the result.
    """
    mlp, contextual = innermost(policy), find(policy, Contextual)
    if not isinstance(mlp, MLP):
        raise checks.invalid("policy", "an MLP", mlp)
    if (contextual is None) != (contexts is None):
        raise checks.invalid("contexts", "some for a Contextual policy, and only then", contexts)
    states, grid = np.asarray(states), contextual.grid(contexts) if contextual else np.empty((1, 0))
    if states.ndim != 2 or states.dtype.kind not in "fiub":
        raise checks.invalid("states", "numbers of shape (states, inputs)", states.shape)
    normalize = normalizer(statistics(policy, states.shape[1]))
    layers = _layers(mlp, as_matrix(weights), states.shape[1] + grid.shape[1])
    outputs = np.empty((len(states) * len(grid), len(layers[-1][0])), np.float32)
    for start in range(0, len(outputs), checks.integer("chunk", chunk, 1, 2**40)):
        pairs = np.arange(start, min(start + chunk, len(outputs)))
        seen = normalize(states[pairs // len(grid)])
        values = np.hstack([seen, grid[pairs % len(grid)]], dtype=np.float32)
        for depth, (matrix, bias) in enumerate(layers):
            if depth:
                values = _activated(mlp.activation, values)
            values = values @ matrix.T + bias
        outputs[start : start + chunk] = values
    return outputs.reshape(len(states), len(grid), outputs.shape[1]) if contextual else outputs


def _activated(activation: str, x: Any) -> Any:
    if activation in ("tanh", "relu"):
        return np.tanh(x) if activation == "tanh" else np.maximum(x, 0)
    from scipy.special import expit, ndtr  # It is slow to import.

    functions: dict[str, Callable[[], Any]] = {
        "elu": lambda: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
        "gelu": lambda: x * ndtr(x),
        "silu": lambda: x * expit(x),
        "leaky_relu": lambda: np.maximum(x, LEAKY_SLOPE * x),
        "sigmoid": lambda: expit(x),
    }
    return functions[activation]()


def _layers(mlp: MLP, weights: Matrix, inputs: int) -> list[tuple[Matrix, Any]]:
    """With no environment at hand, the length of the row tells the number of outputs."""
    sizes = [inputs, *mlp.hidden]
    before_last = sum((n + mlp.bias) * m for n, m in pairwise(sizes))
    outputs, left_over = divmod(weights.shape[1] - before_last, sizes[-1] + mlp.bias)
    if len(weights) != 1 or outputs < 1 or left_over:
        expected = f"one row of {before_last} values and {sizes[-1] + mlp.bias} for each output"
        raise checks.invalid("weights", expected, weights.shape)
    layers, rest = [], weights[0]
    for n, m in pairwise([*sizes, outputs]):
        matrix, bias, rest = np.split(rest, [n * m, n * m + m * mlp.bias])
        layers.append((matrix.reshape(m, n), bias if mlp.bias else np.float32(0)))
    return layers
