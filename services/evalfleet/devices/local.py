"""The device of a worker that has no GPU: its own process."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from evalfleet.devices.device import Arrays, Plan, Processor, Session, begin


class LocalDevice:
    """`start` is called when the device is first needed."""

    name, depth = "cpu", 1

    def __init__(self, start: Callable[[], Processor]) -> None:
        self._processor = functools.cache(start)

    def open(self, plan: Plan, arrays: Arrays, waiting: Callable[[], None]) -> Session:
        return _Direct(self._processor(), plan, arrays)


class _Direct:
    def __init__(self, processor: Processor, plan: Plan, arrays: Arrays) -> None:
        with ExitStack() as stack:
            stack.enter_context(processor.working())
            self._work = begin(processor, plan, arrays)
            self._stack = stack.pop_all()
        self.arrays, self.info = arrays, self._work.info

    def send(self, *arguments: int) -> None:
        self._arguments = arguments

    def receive(self) -> Any:
        return self._work(*self._arguments)

    def close(self) -> None:
        self._stack.close()
