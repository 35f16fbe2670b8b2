"""The device of a worker that has no GPU: torch, in the worker's own process."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, Any

from evalfleet.engines.device import Arrays, Plan, Session
from evalfleet.spec.errors import InvalidJobError, how_to_install

if TYPE_CHECKING:
    from evalfleet.engines.torch.processor import Processor


class OwnCpu:
    name = "cpu"
    depth = 1

    def open(self, plan: Plan, arrays: Arrays, waiting: Callable[[], None]) -> Session:
        return _Direct(self._processor, plan, arrays)

    @cached_property
    def _processor(self) -> Processor:
        if not importlib.util.find_spec("torch"):
            raise InvalidJobError(
                "engine: the torch engine needs the 'torch' extra where the workers run. "
                + how_to_install("torch")
            )
        from evalfleet.engines.torch.processor import Processor

        return Processor("cpu")


class _Direct:
    def __init__(self, processor: Processor, plan: Plan, arrays: Arrays) -> None:
        with ExitStack() as stack:
            stack.enter_context(processor.working())
            self._work = plan.begin(processor, arrays)
            self._stack = stack.pop_all()
        self.arrays, self.facts = arrays, self._work.facts

    def send(self, *arguments: int) -> None:
        self._arguments = arguments

    def receive(self) -> Any:
        return self._work(*self._arguments)

    def close(self) -> None:
        self._stack.close()
