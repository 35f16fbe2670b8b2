"""A worker's way to the process that owns its device."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from evalfleet.devices.device import Arrays, DeviceLost, DeviceRestarted, Plan, Session
from evalfleet.devices.shared import Shared
from evalfleet.processes.pipe import Pipe

TICK = 0.05


class Link:
    depth = 2

    def __init__(self, name: str, descriptor: int) -> None:
        self.name, self._descriptor = name, descriptor
        os.set_inheritable(descriptor, False)

    def open(self, plan: Plan, arrays: Arrays, waiting: Callable[[], None]) -> Session:
        shared, memory = Shared.create(plan, arrays)
        ours, theirs = socket.socketpair()
        with theirs, open(memory, "rb"), socket.socket(fileno=os.dup(self._descriptor)) as server:
            socket.send_fds(server, [b"!"], [theirs.fileno(), memory])
        ours.settimeout(TICK)
        return _Remote(Pipe(ours, waiting), shared)


class _Remote:
    def __init__(self, pipe: Pipe, shared: Shared) -> None:
        self._pipe, self._shared = pipe, shared
        self.arrays: Arrays = shared.arrays
        try:
            self.info = self.receive()
        except BaseException:
            pipe.close()
            raise

    def send(self, *arguments: int) -> None:
        with self._noticing_loss():
            self._pipe.send(arguments)

    def receive(self) -> Any:
        with self._noticing_loss():
            reply = self._pipe.receive()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        self._pipe.close()

    @contextmanager
    def _noticing_loss(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            if self._shared.at_work:
                raise DeviceLost("the device's process crashed or hung on this policy") from None
            raise DeviceRestarted("the device's process keeps ending") from None
