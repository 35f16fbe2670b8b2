"""Converts between a torch module, or its state dict, and a row of weights.

A row holds the state dict's floating-point tensors in order, a tied one once. Unless the module has
such buffers as a batch norm's statistics, that is `parameters_to_vector`.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from evalfleet.policies.tensor_order import in_module_order
from evalfleet.spec import checks
from evalfleet.spec.weights import Matrix, as_matrix

Target = TypeVar("Target")


def to_row(source: Any, *, like: Any = None) -> Matrix:
    """The `(n,)` float32 row of a `torch.nn.Module` or a state dict.

    Args:
        like: The module that `source` belongs to. Its tensors' names and shapes are then looked up
            in `source`, whose order does not matter. Without it, a dict that has lost its order,
            as one from safetensors has, is refused unless its names alone tell the order.
    """
    found = tensors(source) if like is None else _by_name(_state(source), like)
    parts = [tensor.detach().cpu().float().numpy().ravel() for tensor in found.values()]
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
    state = _state(source)
    first_names: dict[object, str] = {}
    for name, value in state.items():
        first_names.setdefault((value.data_ptr(), value.shape, value.stride()), name)
    names = list(first_names.values())
    # Only `state_dict()` sets this, and it outlasts `torch.save`.
    is_own = hasattr(source, "state_dict") or hasattr(source, "_metadata")
    if not is_own:  # Safetensors gives views of its bytes, in any order.
        is_read_back = all(state[name]._base is not None for name in names)
        names = in_module_order(names, is_read_back)
    return {name: state[name] for name in names}


def _state(source: Any) -> dict[str, Any]:
    state = source.state_dict() if hasattr(source, "state_dict") else source
    if not isinstance(state, Mapping) or not any(map(_is_tensor, state.values())):
        raise checks.invalid("module", "a torch.nn.Module with weights, or its state dict", source)
    return {name: one for name, one in state.items() if _is_tensor(one) and one.is_floating_point()}


def _by_name(state: dict[str, Any], like: Any) -> dict[str, Any]:
    checks.known_keys("tensor", state, _state(like))
    wanted = tensors(like)
    for name, tensor in wanted.items():
        if name not in state or state[name].shape != tensor.shape:
            got = tuple(state[name].shape) if name in state else None
            raise checks.invalid(f"source[{name!r}]", f"shape {tuple(tensor.shape)}", got)
    return {name: state[name] for name in wanted}


def _is_tensor(value: object) -> bool:
    return hasattr(value, "is_floating_point")
