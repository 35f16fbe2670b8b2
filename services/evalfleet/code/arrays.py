"""Pickles arrays and tensors so that they open quickly, and views still share their memory."""

import bisect
import contextlib
import ctypes
import importlib
import sys
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

_ALIGNMENT = 64  # A product's bits may depend on it.


class Arrays:
    """The arrays of one pickle. Once `find_overlaps` has found any, it must be made again."""

    def __init__(self) -> None:
        self._seen: list[Any] = []  # Kept, so that no other array is given their addresses
        self._own: dict[int, Any] = {}  # Those that stand for a tensor or a block
        self._blocks: list[_Block] = []

    def reduce(self, thing: Any) -> tuple[Any, ...] | None:
        if id(thing) in self._own or (values := _values_of(thing)) is None:
            return None
        self._seen.append(values)
        start = byte_bounds(values)[0]
        at = bisect.bisect_right(self._blocks, start, key=lambda block: block.start) - 1
        view = None
        if at >= 0 and start < (block := self._blocks[at]).stop:
            offset = values.ctypes.data - block.start
            view = _View(values.shape, values.dtype, block, offset, values.strides)
        if values is thing:
            return view.__reduce__() if view else None
        # Torch's own way takes thirty times as long to open, and writes addresses in the pickle.
        self._own[id(values)] = values
        is_parameter = type(thing) is sys.modules["torch"].nn.Parameter
        return _tensor, (view or values, bool(view), thing.requires_grad, is_parameter)

    def find_overlaps(self) -> bool:
        spans: list[list[int]] = []  # Each is a start, a stop and a count of arrays.
        for start, stop in sorted(map(byte_bounds, self._seen)):
            if spans and start < spans[-1][1]:
                spans[-1][1:] = max(stop, spans[-1][1]), spans[-1][2] + 1
            else:
                spans.append([start, stop, 1])
        self._blocks = [_Block(start, stop) for start, stop, count in spans if count > 1]
        return bool(self._blocks)


class _Block:
    def __init__(self, start: int, stop: int) -> None:
        self.start, self.stop = start, stop

    def __reduce__(self) -> tuple[Any, ...]:
        return _aligned, (ctypes.string_at(self.start, self.stop - self.start),)


class _View:
    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return np.ndarray, self._arguments


def _values_of(thing: Any) -> Any:
    if type(thing) is np.ndarray:
        return thing if thing.size and not thing.dtype.hasobject else None
    torch = sys.modules.get("torch")
    if torch and type(thing) in (torch.Tensor, torch.nn.Parameter) and not vars(thing):
        with contextlib.suppress(TypeError, RuntimeError):  # NumPy cannot hold every tensor.
            return thing.detach().numpy() if thing.numel() else None
    return None


def _aligned(data: bytes) -> Any:
    room = np.empty(len(data) + _ALIGNMENT, np.uint8)
    block = room[-room.ctypes.data % _ALIGNMENT :][: len(data)]
    block[:] = np.frombuffer(data, np.uint8)
    return block


def _tensor(values: Any, is_view: bool, requires_grad: bool, is_parameter: bool) -> Any:
    torch = importlib.import_module("torch")
    tensor = torch.from_numpy(values) if is_view else torch.from_numpy(values).clone()  # Aligned
    if is_parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)
