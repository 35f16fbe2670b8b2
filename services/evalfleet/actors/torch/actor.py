"""A policy for each slot, computed on a device while the other slots' environments step."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import numpy as np
from numpy.typing import NDArray

from evalfleet.actors.actor import Noise, note_nans
from evalfleet.actors.kernels.act import decide_each, draw_each
from evalfleet.actors.sizing import SizedPolicy
from evalfleet.actors.torch.model_spec import ModelInfo, ModelSpec
from evalfleet.devices.device import Arrays, Device, OutOfMemory
from evalfleet.devices.retries import retry
from evalfleet.policies.interface import OUTPUTS
from evalfleet.policies.network import TorchPolicy
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.heartbeat import Heartbeat
from evalfleet.spec.weights import Matrix


def model_info(sized: SizedPolicy, device: Device, waiting: Callable[[], None]) -> ModelInfo:
    """Has the device build the network. Raises InvalidJobError if it cannot."""

    def ask() -> ModelInfo:
        with closing(device.open(ModelSpec.of(sized), {}, waiting)) as session:
            return ModelInfo(*session.info)

    try:
        return retry(ask, waiting)
    except OutOfMemory as error:
        raise InvalidJobError(f"policy: the device has no memory for it: {error}") from None


class TorchActor:
    """The device gives the network's outputs. The kernels' own rules turn them into actions."""

    def __init__(self, sized: SizedPolicy, device: Device, slots: int) -> None:
        self._device, self._spec, self._network = device, ModelSpec.of(sized), sized.network
        interface, network = sized.interface, sized.network
        if isinstance(policy := sized.policy, TorchPolicy):
            self._controls, self._draws = interface.control_table(OUTPUTS[policy.output]), 0
        else:
            assert network
            self._controls, self._draws = network.program.controls, network.draws
        kind = np.uint8 if interface.pixels and not self._draws else np.float32
        self._inputs = np.zeros((slots, interface.inputs + self._draws), kind)
        self.inputs = self._inputs[:, : interface.inputs]
        self._actions = np.zeros((slots, len(self._controls), 1))
        self.actions = self._actions[:, :, 0]
        self.failures: dict[int, str] = {}
        self._requests = np.array([range(slots), [0] * slots, [0] * slots], np.int64)
        self._noise = np.zeros(slots, np.uint64)
        self._waiting: dict[int, None] = {}  # Slots whose observation has not been sent.
        self._under_way: deque[tuple[int, list[int], NDArray[np.int64]]] = deque()
        self._buffers = itertools.cycle(range(device.depth))

    @contextmanager
    def load(self, weights: Matrix, heartbeat: Heartbeat) -> Iterator[None]:
        depth, slots = self._device.depth, len(self.inputs)
        arrays: Arrays = {
            "cells": self._network.unpack(weights) if self._network else weights,
            "requests": np.zeros((depth, 3, slots), np.int64),
            "inputs": np.zeros((depth, *self._inputs.shape), self.inputs.dtype),
            "outputs": np.zeros((depth, slots, self._spec.outputs), np.float32),
        }
        self._pulse = heartbeat
        heartbeat.busy()
        self._session = self._device.open(self._spec, arrays, heartbeat.busy)
        del arrays  # A device in another process has its own copy.
        try:
            with closing(self._session):
                yield
        finally:
            del self._session
            self._under_way.clear()
            self.failures.clear()

    def begin(self, slot: int, row: int, noise: Noise, memory: Matrix) -> None:
        self._requests[1:, slot], self._noise[slot] = (row, True), noise[0]
        self._waiting[slot] = None

    def end(self, slot: int, noise: Noise, memory: Matrix) -> None:
        noise[0] = self._noise[slot]
        self._waiting.pop(slot, None)

    def act(self) -> list[int]:
        """With a depth of two, half of the slots are stepped while the rest are on the device."""
        self._pulse.busy()  # The policy's time is on no episode's clock.
        waiting, free = list(self._waiting), self._device.depth - len(self._under_way)
        for first in range(min(free, len(waiting))):
            self._send(waiting[first::free])
        buffer, slots, indices = self._under_way.popleft()
        self._waiting = dict.fromkeys(slots)
        failed, cause = self._session.receive()
        if failed:
            self.failures.update(dict.fromkeys(failed, cause))
        decide_each(
            self._controls,
            self._session.arrays["outputs"][buffer],
            indices,
            self._noise,
            self._actions,
        )
        note_nans(self, slots)
        return slots

    def _send(self, slots: list[int]) -> None:
        buffer, count, arrays = next(self._buffers), len(slots), self._session.arrays
        indices = np.array(slots, np.int64)
        if self._draws:
            draw_each(self._noise, indices, self._inputs, self._draws)
        self._inputs.take(indices, 0, arrays["inputs"][buffer, :count], "clip")
        arrays["requests"][buffer, :, :count] = self._requests.take(indices, 1)
        self._requests[2, indices] = False
        self._session.send(buffer, count)
        self._under_way.append((buffer, slots, indices))
