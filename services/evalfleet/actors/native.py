"""All slots act in one call of the compiled kernels."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from evalfleet.actors.actor import Noise, note_nans
from evalfleet.actors.kernels.act import act_each, addresses
from evalfleet.actors.kernels.lanes import allocate
from evalfleet.actors.kernels.own import cause_of_nan
from evalfleet.policies.network import Kind, Network
from evalfleet.spec.heartbeat import Heartbeat
from evalfleet.spec.weights import Matrix


class NativeActor:
    """A slot whose flag in `playing` is cleared sits a step out, and its memory stays as it is."""

    def __init__(self, network: Network, inputs: int, slots: int) -> None:
        self._network, self._slots = network, list[int]()
        self._lanes = lanes = allocate(network, 1, slots)
        self.playing, program = np.zeros(slots, np.bool_), network.program
        # A chain may have convolutions, whose time is worth the widest vectors.
        routines = addresses(network, narrow=program.kind != Kind.CHAIN)
        self._act = partial(act_each.function, *routines, program, lanes, self.playing)
        self.inputs, self.actions = lanes.signals[:, :inputs], lanes.actions[:, :, 0]
        self.failures: dict[int, str] = {}

    @contextmanager
    def load(self, weights: Matrix, heartbeat: Heartbeat) -> Iterator[None]:
        self.take(weights)
        try:
            yield
        finally:
            del self._cells

    def take(self, weights: Matrix) -> None:
        self._cells = self._network.unpack(weights)

    def begin(self, slot: int, row: int, noise: Noise, memory: Matrix) -> None:
        cells = self._lanes.cells[slot]
        cells[: self._network.cells], self._lanes.noise[slot] = self._cells[row], noise
        if len(memory):
            np.copyto(cells[: len(memory)], memory, where=~np.isnan(memory))
        self.playing[slot] = True
        self._slots.append(slot)

    def save(self, slot: int, noise: Noise, memory: Matrix) -> None:
        noise[:], memory[:] = self._lanes.noise[slot], self._lanes.cells[slot, : len(memory)]

    def end(self, slot: int, noise: Noise, memory: Matrix) -> None:
        self.save(slot, noise, memory)
        self.playing[slot] = False
        self._slots.remove(slot)

    def act(self) -> list[int]:
        if self._act():
            note_nans(self, [slot for slot in self._slots if self.playing[slot]])
            for slot in self.failures:
                row = self._lanes.cells[slot, self._network.memory :]
                self.failures[slot] = cause_of_nan(self._network, row)
        return self._slots.copy()
