"""Objects between a parent and its own child. Nothing from a network comes this way unparsed."""

import copyreg
import io
import pickle
import socket
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

# From this size on an array follows its pickle, which saves a copy at each end.
LARGE_BYTES = 2**16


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
        """A frame is its length, the pickle, the size of each large array, and their number."""
        frame, large = io.BytesIO(), list[memoryview]()

        def is_small(buffer: pickle.PickleBuffer) -> bool:
            if not (small := buffer.raw().nbytes < LARGE_BYTES):
                large.append(buffer.raw())
            return small

        frame.seek(8)
        _Pickler(frame, pickle.HIGHEST_PROTOCOL, buffer_callback=is_small).dump(message)
        frame.write(struct.pack(f"{len(large) + 1}q", *map(len, large), len(large)))
        view = frame.getbuffer()
        view[:8] = (len(view) - 8).to_bytes(8)
        for part in (view, *large):
            self._move(self._end.send, part)

    def receive(self) -> Any:
        frame = self._read(bytearray(int.from_bytes(self._read(bytearray(8)))))
        (count,) = struct.unpack_from("q", frame, -8)
        sizes = struct.unpack_from(f"{count}q", frame, -8 * (count + 1))
        return pickle.loads(frame, buffers=[self._read(np.empty(n, np.uint8)) for n in sizes])

    def close(self) -> None:
        self._end.close()

    def _read(self, room: Any) -> Any:
        self._move(self._end.recv_into, memoryview(room))
        return room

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
