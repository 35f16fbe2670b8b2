"""Serves the workers' requests to a device. Those that are waiting and alike are made as one.

Every message is a few bytes, so a worker that is frozen or dead cannot hold up the others.
"""

import contextlib
import os
import selectors
import socket
import time
from collections.abc import Hashable
from dataclasses import dataclass

from evalfleet.devices.device import OutOfMemory, Processor, Work, begin
from evalfleet.devices.shared import Shared
from evalfleet.processes.pipe import Pipe
from evalfleet.spec.errors import InvalidJobError, Unsupported

BEAT_SECONDS = 0.25


@dataclass(eq=False)
class _Task:
    pipe: Pipe
    shared: Shared
    work: Work | None = None


_Request = tuple[_Task, tuple[int, ...]]


class Server:
    def __init__(self, processor: Processor, parent: Pipe, workers: socket.socket) -> None:
        self._processor, self._parent, self._workers = processor, parent, workers
        self._selector = selectors.DefaultSelector()
        self._selector.register(workers, selectors.EVENT_READ)
        self._beaten = 0.0

    def serve(self) -> None:
        while True:
            self.serve_waiting()

    def serve_waiting(self) -> None:
        """One request of each task that has any, after a short wait if none has."""
        alike: dict[Hashable, list[_Request]] = {}
        for key, _ in self._selector.select(BEAT_SECONDS):
            if key.fileobj is self._workers:
                self._admit()
                self._beat()
            elif (arguments := self._receive(key)) is not None:
                task: _Task = key.data
                merge_key = task.work and task.work.merge_key(*arguments)
                alike.setdefault(merge_key or task, []).append((task, arguments))
        for requests in alike.values():
            if len(requests) == 1 or not self._answer_as_one(requests):
                for request in requests:
                    self._answer(*request)
                    self._beat()
        self._beat()

    def _beat(self, compile_seconds: float | None = None) -> None:
        """A sign of life: the device's memory, and whether a compile may delay the next one."""
        now, preparing = time.monotonic(), compile_seconds is not None
        if preparing or now - self._beaten > BEAT_SECONDS:
            self._parent.send((self._processor.memory(), compile_seconds))
            self._beaten = 0.0 if preparing else now

    def _admit(self) -> None:
        _, (end, memory), _, _ = socket.recv_fds(self._workers, 1, 2)
        connection = socket.socket(fileno=end)
        task = _Task(Pipe(connection), Shared(memory))
        os.close(memory)
        self._selector.register(connection, selectors.EVENT_READ, task)
        self._beat(task.shared.plan.compile_seconds)
        self._answer(task, ())

    def _receive(self, key: selectors.SelectorKey) -> tuple[int, ...] | None:
        """Gives None if the worker has closed the task."""
        task: _Task = key.data
        try:
            return task.pipe.receive()  # type: ignore[no-any-return]
        except (EOFError, OSError):
            self._selector.unregister(key.fileobj)
            task.work = None
            task.pipe.close()
            return None

    def _answer_as_one(self, requests: list[_Request]) -> bool:
        tasks, first = [task for task, _ in requests], requests[0][0].work
        assert first
        for task in tasks:
            task.shared.at_work = True
        with self._processor.working():
            replies = first.merged([(task.work, arguments) for task, arguments in requests])
        for task in tasks:
            task.shared.at_work = False
        for task, reply in zip(tasks, replies or (), strict=False):
            with contextlib.suppress(OSError):
                task.pipe.send(reply)
        return replies is not None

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
