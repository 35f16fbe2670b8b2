"""Objects between a parent and its own child. Nothing from a network comes this way unparsed."""

import pickle
import socket
from collections.abc import Callable
from typing import Any


class Pipe:
    """Calls `waiting`, which may raise, whenever the socket's time-out passes.

    Raises EOFError or OSError once the other end is gone.
    """

    def __init__(self, end: socket.socket, waiting: Callable[[], None] = lambda: None) -> None:
        self._end = end
        self._waiting = waiting

    def send(self, message: object) -> None:
        body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self._move(self._end.send, memoryview(len(body).to_bytes(8) + body))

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
