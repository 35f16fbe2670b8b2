"""A policy for each seat, computed on a device while the other seats' environments step."""

import itertools
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np
from numpy.typing import NDArray

from evalfleet.engines.device import Arrays, Device
from evalfleet.engines.engine import Pulse
from evalfleet.engines.gymnasium.actors import note_nans
from evalfleet.engines.torch.blueprint import Blueprint
from evalfleet.policies.interface import OUTPUTS, Interface
from evalfleet.policies.kernels.act import decide_each, draw_each
from evalfleet.policies.network import Network, TorchPolicy
from evalfleet.spec.seeds import scramble
from evalfleet.spec.weights import Matrix


class TorchActors:
    """The device gives the network's outputs. The kernels' own rules turn them into actions."""

    def __init__(
        self,
        device: Device,
        blueprint: Blueprint,
        interface: Interface,
        network: Network | None,
        seats: int,
    ) -> None:
        self._device, self._blueprint, self._network = device, blueprint, network
        if isinstance(policy := blueprint.policy, TorchPolicy):
            self._controls, self._draws = interface.control_table(OUTPUTS[policy.output]), 0
        else:
            assert network
            self._controls, self._draws = network.program.controls, network.draws
        kind = np.uint8 if interface.pixels and not self._draws else np.float32
        self.inputs = np.zeros((seats, interface.inputs + self._draws), kind)
        self._actions = np.zeros((seats, len(self._controls), 1))
        self.actions = self._actions[:, :, 0]
        self.failures: dict[int, str] = {}
        self._orders = np.array([range(seats), [0] * seats, [0] * seats], np.int64)
        self._noise = np.zeros(seats, np.uint64)
        self._waiting: dict[int, None] = {}  # Seats whose observation has not been sent.
        self._under_way: deque[tuple[int, list[int], NDArray[np.int64]]] = deque()
        self._slots = itertools.cycle(range(device.depth))

    @contextmanager
    def holding(self, weights: Matrix, pulse: Pulse) -> Iterator[None]:
        depth, seats = self._device.depth, len(self.inputs)
        arrays: Arrays = {
            "cells": self._network.unpack(weights) if self._network else weights,
            "orders": np.zeros((depth, 3, seats), np.int64),
            "inputs": np.zeros((depth, *self.inputs.shape), self.inputs.dtype),
            "outputs": np.zeros((depth, seats, self._blueprint.outputs), np.float32),
        }
        self._pulse = pulse
        pulse.busy()
        self._session = self._device.open(self._blueprint, arrays, pulse.busy)
        del arrays  # A device in another process has its own copy.
        try:
            with closing(self._session):
                yield
        finally:
            del self._session
            self._under_way.clear()
            self.failures.clear()

    def begin(self, seat: int, row: int, seed: int) -> None:
        self._orders[1, seat], self._orders[2, seat] = row, True
        self._noise[seat : seat + 1] = scramble(np.array([seed], np.uint64))
        self._waiting[seat] = None

    def end(self, seat: int) -> None:
        self._waiting.pop(seat, None)

    def act(self) -> list[int]:
        """With a depth of two, half of the seats are stepped while the rest are on the device."""
        self._pulse.busy()  # The policy's time is on no episode's clock.
        waiting, free = list(self._waiting), self._device.depth - len(self._under_way)
        for first in range(min(free, len(waiting))):
            self._send(waiting[first::free])
        slot, seats, indices = self._under_way.popleft()
        self._waiting = dict.fromkeys(seats)
        failed, cause = self._session.receive()
        if failed:
            self.failures.update(dict.fromkeys(failed, cause))
        decide_each(
            self._controls,
            self._session.arrays["outputs"][slot],
            indices,
            self._noise,
            self._actions,
        )
        note_nans(self, seats)
        return seats

    def _send(self, seats: list[int]) -> None:
        slot, count, arrays = next(self._slots), len(seats), self._session.arrays
        indices = np.array(seats, np.int64)
        if self._draws:
            draw_each(self._noise, indices, self.inputs, self._draws)
        self.inputs.take(indices, 0, arrays["inputs"][slot, :count], "clip")
        arrays["orders"][slot, :, :count] = self._orders.take(indices, 1)
        self._orders[2, indices] = False
        self._session.send(slot, count)
        self._under_way.append((slot, seats, indices))
