"""A task's plan and arrays, in memory that a worker and the device's process both see."""

import mmap
import os
import pickle
import struct
from typing import Any

import numpy as np

from evalfleet.devices.device import Arrays, Plan
from evalfleet.processes.memory import new_descriptor

# Whether the device is at work on this task, and the length of the pickled table of contents.
_HEAD = struct.Struct("?7xq")


class Shared:
    """Maps what `create` made. The descriptor stays the caller's to close."""

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, 0)
        end = _HEAD.size + _HEAD.unpack_from(self._memory)[1]
        self.plan: Plan
        self.plan, contents = pickle.loads(self._memory[_HEAD.size : end])
        self.arrays: dict[str, Any] = {}
        for name, shape, dtype in contents:
            self.arrays[name] = np.ndarray(shape, dtype, self._memory, _aligned(end))
            end = _aligned(end) + self.arrays[name].nbytes

    @staticmethod
    def create(plan: Plan, arrays: Arrays) -> tuple["Shared", int]:
        """A copy of the arrays, and its descriptor."""
        contents = [(name, array.shape, array.dtype.str) for name, array in arrays.items()]
        table = pickle.dumps((plan, contents))
        head = _HEAD.pack(False, len(table)) + table
        sizes = [len(head), *(array.nbytes for array in arrays.values())]
        descriptor = new_descriptor(sum(map(_aligned, sizes)))
        try:
            os.pwrite(descriptor, head, 0)
            shared = Shared(descriptor)
        except BaseException:
            os.close(descriptor)
            raise
        for name, array in arrays.items():
            shared.arrays[name][...] = array
        return shared, descriptor

    @property
    def at_work(self) -> bool:
        """Still true after a crash, which tells the task that caused it from the others."""
        return bool(self._memory[0])

    @at_work.setter
    def at_work(self, value: bool) -> None:
        self._memory[0] = value


def _aligned(offset: int) -> int:
    return -(-offset // 64) * 64
