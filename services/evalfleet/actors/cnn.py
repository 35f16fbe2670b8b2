"""A `CNN` on the CPU, in compiled kernels."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from evalfleet.actors.actor import Noise, note_nans
from evalfleet.actors.kernels.act import decide_each
from evalfleet.actors.kernels.convolutional import TILE, Integers, Layer, apply, take_images
from evalfleet.jit.vectors import WIDTH
from evalfleet.policies.cnn import CNN, channels_first, channels_last
from evalfleet.policies.interface import OUTPUTS, Interface
from evalfleet.policies.network import LINEAR, Activation
from evalfleet.spec.heartbeat import Heartbeat
from evalfleet.spec.weights import Matrix


class CnnActor:
    """Only the slots of one candidate act at a time, so that its weights stay in the cache."""

    def __init__(self, policy: CNN, interface: Interface, slots: int) -> None:
        self._layers, self._orders = zip(*_layers(policy, interface, slots), strict=True)
        first = self._layers[0]
        self.inputs = np.zeros((slots, interface.inputs), np.uint8 if interface.pixels else "f4")
        self._images = self.inputs.reshape(slots, -1, first.height * first.width * first.depth)
        self._seen, self._divisor = self._images.copy(), 255.0 if interface.pixels else 1.0
        self._places = np.zeros((first.changes.size + TILE, 2), np.int64)
        self._controls = interface.control_table(OUTPUTS[policy.output])
        self._actions = np.zeros((slots, len(self._controls), 1))
        self.actions = self._actions[:, :, 0]
        self.failures: dict[int, str] = {}
        self._noise = np.zeros(slots, np.uint64)
        self._rows: dict[int, int] = {}  # Of each slot that is playing, the oldest first

    @contextmanager
    def load(self, weights: Matrix, heartbeat: Heartbeat) -> Iterator[None]:
        self._weights, self._row, self._heartbeat = weights, -1, heartbeat
        try:
            yield
        finally:
            del self._weights
            self.failures.clear()

    def begin(self, slot: int, row: int, noise: Noise, memory: Matrix) -> None:
        self._rows[slot], self._noise[slot] = row, noise[0]
        self._layers[0].changed[slot] = True

    def end(self, slot: int, noise: Noise, memory: Matrix) -> None:
        noise[0] = self._noise[slot]
        self._rows.pop(slot, None)

    def act(self) -> list[int]:
        self._heartbeat.busy()  # The policy's time is on no episode's clock.
        if (oldest := next(iter(self._rows.values()))) != self._row:
            self._take(oldest)
        slots = [slot for slot, row in self._rows.items() if row == oldest]
        indices = np.array(slots, np.int64)
        take_images(self._images, self._seen, self._divisor, indices, self._layers[0])
        for layer in self._layers:
            apply(layer, indices, self._places)
        decide_each(self._controls, layer.target[indices], indices, self._noise, self._actions)
        note_nans(self, slots)
        return slots

    def _take(self, row: int) -> None:
        """Lay this candidate's weights out as the layers' cells."""
        self._row, rest = row, self._weights[row]
        for layer, (outputs, order) in zip(self._layers, self._orders, strict=True):
            size = outputs * len(order)
            matrix, biases, rest = np.split(rest, [size, size + outputs])
            for cells, first in zip(layer.cells, range(0, outputs, WIDTH), strict=True):
                part = matrix.reshape(outputs, -1)[first : first + WIDTH].take(order, 1)
                cells[0, : len(part)], cells[1:, : len(part)] = biases[first:][:WIDTH], part.T


def values_of_a_slot(policy: CNN, interface: Interface) -> int:
    return interface.inputs + sum(layer.target.size for layer, _ in _layers(policy, interface, 1))


def _layers(
    policy: CNN, interface: Interface, slots: int
) -> Iterator[tuple[Layer, tuple[int, Integers]]]:
    """Each with its count of outputs, and the place of each tap in a row of torch's matrix."""
    (_, *maps), (_, *dense) = policy.sizes(interface.shape, interface.outputs)
    channels, height, width = channels_first(interface.shape)
    depth, apart = (channels, 1) if channels_last(interface.shape) else (1, height * width)
    source, changed = _aligned(slots, interface.inputs), np.zeros((slots, height * width), np.uint8)
    activations = [Activation[policy.activation.upper()].value] * len(maps + dense)
    activations[-1] = LINEAR
    for k, (outputs, activation) in enumerate(zip(maps + dense, activations, strict=True)):
        window = (policy.kernels[k],) * 2 if k < len(maps) else (height, width)
        stride = policy.strides[k] if k < len(maps) else 1
        rows, columns = (height - window[0]) // stride + 1, (width - window[1]) // stride + 1
        channel, down, right = np.indices((channels, *window)).reshape(3, -1)
        taps = channel * apart + (down * width + right) * depth
        order, vectors = taps.argsort(), math.ceil(outputs / WIDTH)
        layer = Layer(
            *(height, width, depth, rows, columns, window, stride, activation, taps[order]),
            cells=_aligned(vectors, 1 + len(taps), WIDTH),
            source=source,
            target=_aligned(slots, rows * columns * vectors * WIDTH),
            changed=changed,
            changes=np.zeros((slots, rows * columns), np.uint8),
        )
        yield layer, (outputs, order)
        channels, height, width, depth, apart = outputs, rows, columns, vectors * WIDTH, 1
        source, changed = layer.target, layer.changes


def _aligned(*shape: int) -> Matrix:
    """Zeros that start on a cache line. A vector that lies across two takes two loads."""
    room = np.zeros(math.prod(shape) + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: math.prod(shape)].reshape(shape)
