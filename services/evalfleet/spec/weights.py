"""Weights: an immutable float32 matrix, a row a candidate, named by its digest."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec import checks, limits
from evalfleet.spec.errors import InvalidJobError

Matrix = NDArray[np.float32]
FLOAT = np.dtype("<f4")


@dataclass(frozen=True)
class WeightsRef:
    digest: str
    candidates: int
    num_params: int

    @property
    def row_bytes(self) -> int:
        return self.num_params * FLOAT.itemsize


# Of lineages that start from zeros, or of a dry run, which only learns the length of a row.
NO_WEIGHTS = WeightsRef("none", 0, 0)


class WeightsHasher:
    """Checks and names a matrix that arrives in pieces, without holding it."""

    def __init__(self, candidates: int, num_params: int) -> None:
        check_shape(candidates, num_params)
        self._shape = candidates, num_params
        self._seen = 0
        self._hash = hashlib.sha256(f"float32 {candidates} {num_params}\n".encode())

    def add(self, values: Matrix) -> None:
        """Take the next values, a flat array in row order."""
        if self._seen + len(values) > self._shape[0] * self._shape[1]:
            raise self._miscounted(self._seen + len(values))
        _check_finite(values, self._seen, self._shape[1])
        self._seen += len(values)
        self._hash.update(values.data)

    def finish(self) -> WeightsRef:
        if self._seen != self._shape[0] * self._shape[1]:
            raise self._miscounted(self._seen)
        return WeightsRef(self._hash.hexdigest(), *self._shape)

    def _miscounted(self, count: int) -> InvalidJobError:
        return checks.invalid("weights", f"the values of a matrix of shape {self._shape}", count)


def check_shape(candidates: int, num_params: int) -> None:
    checks.integer("weights (candidates)", candidates, 1, limits.CANDIDATES)
    checks.integer("weights (parameters a candidate)", num_params, 1, limits.POLICY_PARAMETERS)
    if (size := candidates * num_params * FLOAT.itemsize) > limits.WEIGHT_BYTES:
        raise checks.invalid("weights", f"at most {limits.WEIGHT_BYTES:,} bytes", size)


def as_matrix(weights: Any, check_rows: Callable[[int], None] = lambda rows: None) -> Matrix:
    """A private float32 copy, `(candidates, n)`, of an array, a list or a torch tensor."""
    try:
        array = np.asarray(_without_torch(weights))
    except (ValueError, TypeError):
        raise checks.invalid("weights", "rows of numbers, all of one length", weights) from None
    if array.dtype.kind not in "fiu":
        raise checks.invalid("weights", "real numbers", array.dtype if array.ndim else weights)
    if array.ndim not in (1, 2):
        raise checks.invalid("weights", "shape (candidates, n) or (n,)", array.shape)
    array = np.atleast_2d(array)
    check_shape(*array.shape)
    check_rows(len(array))
    if array.dtype == FLOAT:
        matrix = array.copy()
    else:
        with np.errstate(over="ignore"):  # What overflows is reported below, with its row.
            matrix = np.array(array, dtype=FLOAT, order="C")
    _check_finite(matrix.reshape(-1), 0, matrix.shape[1])
    return matrix


def name(matrix: Matrix) -> WeightsRef:
    """The matrix's digest and shape. Raises InvalidJobError if a value is not finite."""
    hasher = WeightsHasher(*matrix.shape)
    hasher.add(matrix.reshape(-1))
    return hasher.finish()


def _check_finite(values: Matrix, offset: int, num_params: int) -> None:
    """`values` are flat, and begin `offset` values into the matrix."""
    if len(values) and not _are_finite(values):
        first = int(np.isfinite(values).argmin())
        row, column = divmod(offset + first, num_params)
        raise InvalidJobError(
            f"weights: expected finite float32 values, got {values[first]} "
            f"in row {row}, column {column}"
        )


def _are_finite(values: Matrix) -> bool:
    if len(values) <= 256:  # Sooner than NumPy starts. As doubles, their sum cannot overflow.
        return math.isfinite(sum(values.tolist()))
    return math.isfinite(values.min()) and math.isfinite(values.max())


def _without_torch(weights: Any) -> Any:
    if hasattr(weights, "detach"):
        tensor = weights.detach().cpu()
        return (tensor.float() if tensor.is_floating_point() else tensor).numpy()
    if isinstance(weights, list | tuple) and weights and hasattr(weights[0], "detach"):
        return [_without_torch(row) for row in weights]
    return weights
