"""Objects between a parent and its own child. Nothing from a network comes this way unparsed."""

import copyreg
import io
import pickle
import socket
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray


def _reduce_array(array: NDArray[Any]) -> Any:
    """NumPy's own way looks up three globals for an array, and pickles its dtype."""
    if array.dtype.kind not in "biuf" or not array.flags.c_contiguous:
        return array.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
    return np.ndarray, (array.shape, array.dtype.str, pickle.PickleBuffer(array.data))


class _Pickler(pickle.Pickler):
    dispatch_table = copyreg.dispatch_table | {np.ndarray: _reduce_array}


class Pipe:
    """Calls `waiting`, which may raise, whenever the socket's time-out passes.

    Raises EOFError or OSError once the other end is gone.
    """

    def __init__(self, end: socket.socket, waiting: Callable[[], None] = lambda: None) -> None:
        self._end = end
        self._waiting = waiting

    def send(self, message: object) -> None:
        frame = io.BytesIO()
        frame.seek(8)
        _Pickler(frame, pickle.HIGHEST_PROTOCOL).dump(message)
        view = frame.getbuffer()
        view[:8] = (len(view) - 8).to_bytes(8)
        self._move(self._end.send, view)

    def receive(self) -> Any:
        return pickle.loads(self._read(int.from_bytes(self._read(8))))

    def close(self) -> None:
        self._end.close()

    def _read(self, size: int) -> bytearray:
        data = bytearray(size)
        self._move(self._end.recv_into, memoryview(data))
        return data

    def _move(self, transfer: Callable[[memoryview], int], rest: memoryview) -> None:
        while rest:
            try:
                count = transfer(rest)
            except TimeoutError:
                self._waiting()
                continue
            if not count:
                raise EOFError
            rest = rest[count:]
