"""The life of the process that owns a device: serve the workers' requests, one at a time.

Every message is a few bytes, so a worker that is frozen or dead cannot hold up the others.
"""

from __future__ import annotations

import contextlib
import faulthandler
import os
import selectors
import socket
import sys
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evalfleet.engines.device import OutOfMemory, Work
from evalfleet.engines.engine import StandsAside
from evalfleet.processes.lifeline import die_with
from evalfleet.processes.pipe import Pipe
from evalfleet.spec.errors import ConfigurationError, InvalidJobError, how_to_install
from evalfleet.workers.device.shared import Shared
from evalfleet.workers.worker import import_env_modules

if TYPE_CHECKING:
    from evalfleet.engines.torch.processor import Processor

BEAT_SECONDS = 0.25


@dataclass
class _Task:
    pipe: Pipe
    shared: Shared
    work: Work | None = None


class _Server:
    def __init__(self, processor: Processor, parent: Pipe, door: socket.socket) -> None:
        self._processor, self._parent, self._door = processor, parent, door
        self._selector = selectors.DefaultSelector()
        self._selector.register(door, selectors.EVENT_READ)
        self._beaten = 0.0

    def serve(self) -> None:
        while True:
            for key, _ in self._selector.select(BEAT_SECONDS):
                if key.fileobj is self._door:
                    self._admit()
                else:
                    self._attend(key)
                self._beat()
            self._beat()

    def _beat(self, preparing: bool = False) -> None:
        """A sign of life: the device's memory, and whether a compile may delay the next one."""
        if preparing or (now := time.monotonic()) - self._beaten > BEAT_SECONDS:
            self._parent.send((self._processor.memory(), preparing))
            self._beaten = 0.0 if preparing else now

    def _admit(self) -> None:
        _, (end, memory), _, _ = socket.recv_fds(self._door, 1, 2)
        connection = socket.socket(fileno=end)
        task = _Task(Pipe(connection), Shared(memory))
        os.close(memory)
        self._selector.register(connection, selectors.EVENT_READ, task)
        self._beat(preparing=True)
        self._answer(task, ())

    def _attend(self, key: selectors.SelectorKey) -> None:
        task: _Task = key.data
        try:
            arguments = task.pipe.receive()
        except (EOFError, OSError):
            self._selector.unregister(key.fileobj)
            task.work = None
            return task.pipe.close()
        return self._answer(task, arguments)

    def _answer(self, task: _Task, arguments: tuple[int, ...]) -> None:
        """Any other error ends this process, since it may have spoilt the CUDA context."""
        task.shared.in_hand = True
        try:
            with self._processor.working():
                if task.work:
                    reply = task.work(*arguments)
                else:
                    task.work = task.shared.plan.begin(self._processor, task.shared.arrays)
                    reply = task.work.facts
        except (InvalidJobError, StandsAside, OutOfMemory) as error:
            self._processor.wait()
            reply = type(error)(str(error)[:2000])  # A traceback would keep the tensors alive.
            if isinstance(reply, OutOfMemory):
                others = (key.data for key in self._selector.get_map().values())
                reply.crowded = any(other and other is not task and other.work for other in others)
        task.shared.in_hand = False
        with contextlib.suppress(OSError):
            task.pipe.send(reply)


def _start(kind: str, index: int) -> Processor:
    try:
        from evalfleet.engines.torch.processor import Processor

        return Processor(kind, index)
    except ModuleNotFoundError as error:
        cause = f"{error}. {how_to_install('cuda')}"
    except Exception as error:
        cause = str(error).strip()
    raise ConfigurationError(f"device: {kind}:{index} cannot be used: {cause}")


def main(parent: Pipe, door: socket.socket) -> None:
    kind, index, env_modules = parent.receive()
    try:
        processor = _start(kind, index)
        import_env_modules(env_modules)
    except ConfigurationError as error:
        return parent.send(error)
    parent.send((processor.siblings, processor.memory()))
    return _Server(processor, parent, door).serve()


if __name__ == "__main__":
    parent_id, *descriptors = map(int, sys.argv[1:])
    die_with(parent_id)
    faulthandler.enable()
    to_parent, to_workers = (socket.socket(fileno=descriptor) for descriptor in descriptors)
    to_parent.set_inheritable(False)
    to_workers.set_inheritable(False)
    with contextlib.suppress(EOFError, ConnectionError):
        main(Pipe(to_parent), to_workers)
