"""Serves the workers' requests to a device, one at a time.

Every message is a few bytes, so a worker that is frozen or dead cannot hold up the others.
"""

import contextlib
import os
import selectors
import socket
import time
from dataclasses import dataclass
from typing import Any

from evalfleet.devices.device import OutOfMemory, Processor, begin
from evalfleet.devices.shared import Shared
from evalfleet.processes.pipe import Pipe
from evalfleet.spec.errors import InvalidJobError, Unsupported

BEAT_SECONDS = 0.25


@dataclass
class _Task:
    pipe: Pipe
    shared: Shared
    work: Any = None


class Server:
    def __init__(self, processor: Processor, parent: Pipe, workers: socket.socket) -> None:
        self._processor, self._parent, self._workers = processor, parent, workers
        self._selector = selectors.DefaultSelector()
        self._selector.register(workers, selectors.EVENT_READ)
        self._beaten = 0.0

    def serve(self) -> None:
        while True:
            for key, _ in self._selector.select(BEAT_SECONDS):
                if key.fileobj is self._workers:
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
        _, (end, memory), _, _ = socket.recv_fds(self._workers, 1, 2)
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
        task.shared.at_work = True
        try:
            with self._processor.working():
                if task.work:
                    reply = task.work(*arguments)
                else:
                    task.work = begin(self._processor, task.shared.plan, task.shared.arrays)
                    reply = task.work.info
        except (InvalidJobError, Unsupported, OutOfMemory) as error:
            self._processor.wait()
            reply = type(error)(str(error)[:2000])  # A traceback would keep the tensors alive.
            if isinstance(reply, OutOfMemory):
                others = (key.data for key in self._selector.get_map().values())
                reply.crowded = any(other and other is not task and other.work for other in others)
        task.shared.at_work = False
        with contextlib.suppress(OSError):
            task.pipe.send(reply)
