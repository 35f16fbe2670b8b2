"""Converts between a torch module, or its state dict, and a row of weights.

A row holds the state dict's floating-point tensors in order, a tied one once. Unless the module has
such buffers as a batch norm's statistics, that is `parameters_to_vector`.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from evalfleet.spec import checks
from evalfleet.spec.weights import Matrix, as_matrix

Target = TypeVar("Target")


def to_row(source: Any) -> Matrix:
    """The `(n,)` float32 row of a `torch.nn.Module` or a state dict."""
    parts = [tensor.detach().cpu().float().numpy().ravel() for tensor in tensors(source).values()]
    return np.concatenate([np.empty(0, np.float32), *parts])


def load_row(target: Target, row: Any) -> Target:
    """Copy an `(n,)` row into a module or a state dict, and give that back."""
    parts, matrix = list(tensors(target).values()), as_matrix(row)
    ends = np.cumsum([0, *(tensor.numel() for tensor in parts)])
    if matrix.shape != (1, ends[-1]):
        got = matrix.shape[1:] if len(matrix) == 1 else matrix.shape
        raise checks.invalid("row", f"shape ({ends[-1]},)", got)
    for tensor, values in zip(parts, np.split(matrix[0], ends[1:-1]), strict=True):
        tensor.detach().copy_(tensor.new_tensor(values).view(tensor.shape))
    return target


def tensors(source: Any) -> dict[str, Any]:
    """The tensors that a row holds, by name."""
    state = source.state_dict() if hasattr(source, "state_dict") else source
    if not isinstance(state, Mapping) or not any(map(_is_tensor, state.values())):
        raise checks.invalid("module", "a torch.nn.Module with weights, or its state dict", source)
    first_names: dict[object, str] = {}
    for name, value in state.items():
        if _is_tensor(value) and value.is_floating_point():
            first_names.setdefault((value.data_ptr(), value.shape, value.stride()), name)
    return {name: state[name] for name in first_names.values()}


def _is_tensor(value: object) -> bool:
    return hasattr(value, "is_floating_point")
