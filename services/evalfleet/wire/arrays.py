"""Arrays as packed little-endian bytes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec import checks
from evalfleet.spec.samples import Columns
from evalfleet.v1 import job_pb2

DTYPES: dict[str, np.dtype[Any]] = {
    "returns": np.dtype("<f8"),
    "lengths": np.dtype("<i4"),
    "truncated": np.dtype("u1"),
    "seeds": np.dtype("<i8"),
}
_ARRAY_DTYPES = (
    *("bool", "float16", "float32", "float64"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
)


def unpack(field: str, packed: bytes, dtype: Any) -> NDArray[Any]:
    size = np.dtype(dtype).itemsize
    if len(packed) % size:
        raise checks.invalid(field, f"a multiple of {size} bytes", len(packed))
    return np.frombuffer(packed, dtype)


def encode_columns(columns: Columns, target: Any, piece: Any = np.ravel) -> None:
    for name, values in columns.items():
        target[name].dtype = values.dtype.name
        target[name].row_shape.extend(values.shape[1:])
        target[name].data = (
            piece(values).astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
        )


def decode_columns(parts: Sequence[Mapping[str, job_pb2.Array]], rows: int = -1) -> Columns:
    columns = {}
    for name, first in sorted(parts[0].items()) if parts[0] else ():
        dtype = np.dtype(checks.choice("dtype", first.dtype, _ARRAY_DTYPES)).newbyteorder("<")
        values = np.concatenate([unpack("data", part[name].data, dtype) for part in parts])
        shape = checks.integers("row_shape", list(first.row_shape), 1, 2**31, most=8)
        try:
            columns[name] = values.reshape(rows, *shape)
        except ValueError:
            raise checks.invalid("data", f"{rows} rows of {shape}", len(values)) from None
    return columns


def pack(name: str, values: NDArray[Any]) -> bytes:
    return values.astype(DTYPES[name], copy=False).tobytes()
