"""A worker's way to the process that owns its device."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from evalfleet.engines.device import Arrays, Device, DeviceLost, DeviceRestarted, Plan, Session
from evalfleet.engines.torch import OwnCpu
from evalfleet.processes.pipe import Pipe
from evalfleet.workers.device import names
from evalfleet.workers.device.shared import Shared
from evalfleet.workers.worker import WorkerConfig

TICK = 0.05


def device_of(config: WorkerConfig) -> Device:
    return _Link(names.parse(config.device)[0], *config.doors) if config.doors else OwnCpu()


class _Link:
    depth = 2

    def __init__(self, name: str, door: int) -> None:
        self.name, self._door = name, door
        os.set_inheritable(door, False)

    def open(self, plan: Plan, arrays: Arrays, waiting: Callable[[], None]) -> Session:
        shared, memory = Shared.create(plan, arrays)
        ours, theirs = socket.socketpair()
        with theirs, open(memory, "rb"), socket.socket(fileno=os.dup(self._door)) as door:
            socket.send_fds(door, [b"!"], [theirs.fileno(), memory])
        ours.settimeout(TICK)
        return _Remote(Pipe(ours, waiting), shared)


class _Remote:
    def __init__(self, pipe: Pipe, shared: Shared) -> None:
        self._pipe, self._shared = pipe, shared
        self.arrays: Arrays = shared.arrays
        try:
            self.facts = self.receive()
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
            if self._shared.in_hand:
                raise DeviceLost("the device's process crashed or hung on this policy") from None
            raise DeviceRestarted("the device's process keeps ending") from None
