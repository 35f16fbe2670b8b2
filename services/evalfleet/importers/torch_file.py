"""Reads a state dict that `torch.save` wrote, in its zip format or the one before."""

import io
import math
import re
import zipfile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.importers import pickles
from evalfleet.spec import checks

Tensors = dict[str, NDArray[Any]]

# A small archive can claim to unpack to any size.
MOST_BYTES = 2**30

_NAMES = re.compile(
    r"collections\.OrderedDict|torch\.\w+Storage|torch\._utils\._rebuild_(tensor_v2|parameter)"
)
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_DTYPES = {
    "torch.HalfStorage": "f2",
    "torch.FloatStorage": "f4",
    "torch.DoubleStorage": "f8",
    "torch.BoolStorage": "?",
    "torch.ByteStorage": "u1",
    "torch.IntStorage": "i4",
    "torch.LongStorage": "i8",
}


def read(contents: bytes) -> Tensors:
    """The tensors by name, as read-only arrays."""
    described, storages = (_zipped if contents.startswith(b"PK") else _legacy)(contents)
    return {str(name): _tensor(tensor, storages) for name, tensor in described.items()}


def member(archive: zipfile.ZipFile, name: str) -> bytes:
    size = archive.getinfo(name).file_size
    if size > MOST_BYTES:
        raise checks.invalid(name, f"at most {MOST_BYTES:,} bytes", size)
    with archive.open(name) as file:
        return file.read(size + 1)  # Reaching the end checks the CRC.


def _zipped(contents: bytes) -> tuple[dict[str, Any], dict[str, bytes]]:
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        if (size := sum(info.file_size for info in archive.infolist())) > MOST_BYTES:
            raise checks.invalid("tensors", f"at most {MOST_BYTES:,} bytes", size)
        files = {name.partition("/")[2]: member(archive, name) for name in archive.namelist()}
    if (order := files.get("byteorder", b"little")) != b"little":
        raise checks.invalid("byteorder", "little", order)
    described = pickles.mapping(pickles.read(io.BytesIO(files["data.pkl"]), _NAMES))
    return described, {name.removeprefix("data/"): raw for name, raw in files.items()}


def _legacy(contents: bytes) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Five pickles, then each storage: its count of elements, and its bytes."""
    stream = io.BytesIO(contents)
    if pickles.read(stream, _NAMES) != _LEGACY_MAGIC:
        raise ValueError("no torch file")
    _protocol, _system, state, keys = (pickles.read(stream, _NAMES) for _ in range(4))
    described = pickles.mapping(state)
    dtypes = dict(_storage(tensor) for tensor in described.values())
    storages = {}
    for key in keys:
        count = int.from_bytes(stream.read(8), "little")
        storages[key] = stream.read(count * dtypes[_text(key)].itemsize)
    return described, storages


def _tensor(described: Any, storages: dict[str, bytes]) -> NDArray[Any]:
    key, dtype = _storage(described)
    values = np.frombuffer(storages[key], dtype)
    _, offset, shape, strides, *_ = _arguments(described)
    checks.integers("a tensor's layout", (offset, *shape, *strides), 0, MOST_BYTES, most=65)
    last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    if math.prod(shape) and max(last + 1, math.prod(shape)) > len(values):
        raise ValueError("a tensor that is larger than its storage")
    steps = [step * dtype.itemsize for step in strides]
    return np.lib.stride_tricks.as_strided(values[offset:], shape, steps, writeable=False)


def _arguments(tensor: Any) -> Any:
    return (tensor.arguments[0] if tensor.name.endswith("parameter") else tensor).arguments


def _storage(tensor: Any) -> tuple[str, np.dtype[Any]]:
    _, kind, key, *_ = _arguments(tensor)[0].arguments
    return _text(key), np.dtype("<" + _DTYPES[checks.choice("storage", kind.name, _DTYPES)])


def _text(key: object) -> str:
    if not isinstance(key, str):
        raise ValueError("a storage whose key is not text")
    return key
