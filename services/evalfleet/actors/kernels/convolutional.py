"""The CNN, for several slots that play one candidate.

A dense layer counts as a convolution whose window is its whole input. A slot keeps its maps from
step to step, and a place in a map is computed again only if a value in its window has changed.
Every sum has one order, so the bits are those of a whole pass over that image alone.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_features
from numpy.typing import NDArray

from evalfleet.jit import inline, kernel
from evalfleet.jit.maths import clip, f32, fma, loose_tanh
from evalfleet.jit.vectors import WIDTH, load, repeat, store
from evalfleet.policies.network import LINEAR, Activation

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
Flags = NDArray[np.uint8]

# Six vectors of sums fit in the registers of AVX-512, and three in those of other processors.
_HAS_ROOM = "+avx512f" in (numba.config.CPU_FEATURES or get_host_cpu_features().flatten())
TILE = 6 if _HAS_ROOM else 3


class Layer(NamedTuple):
    """A map has `rows` by `columns` places, each of which has `depth` values next to each other.

    Attributes:
        height, width, depth: Of the map that it reads.
        taps: Where each input of a window is, from the window's start.
        cells: `(vectors of outputs, 1 + taps, WIDTH)`: the biases, and then each tap's weights.
        source, target: `(slots, values)`, the map that it reads and the one that it writes.
        changed, changes: `(slots, height * width)` and `(slots, rows * columns)`, a flag a place.
    """

    height: int
    width: int
    depth: int
    rows: int
    columns: int
    window: tuple[int, int]
    stride: int
    activation: int
    taps: Integers
    cells: Floats
    source: Floats
    target: Floats
    changed: Flags
    changes: Flags


@kernel
def take_images(
    images: NDArray[Any], seen: NDArray[Any], divisor: float, slots: Integers, first: Layer
) -> None:
    """Images are `(slots, planes, values)`. A slot whose flags are all set is taken whole."""
    size, depth = first.width * first.depth, first.depth
    for slot in slots:
        changed = first.changed[slot]
        for plane in range(images.shape[1]):
            new, old = images[slot, plane], seen[slot, plane]
            if depth == 1:  # The same flags, in a loop that vectorises.
                for k in range(len(changed)):
                    changed[k] |= new[k] != old[k]
                continue
            for k in range(len(changed)):
                for channel in range(depth):
                    changed[k] |= new[k * depth + channel] != old[k * depth + channel]
        for line in range(first.height):
            if not _any(changed[line * first.width :], first.width):
                continue
            for plane in range(images.shape[1]):
                new, old = images[slot, plane, line * size :], seen[slot, plane, line * size :]
                values = first.source[slot, plane * images.shape[2] + line * size :]
                for k in range(size):
                    old[k], values[k] = new[k], f32(new[k]) / f32(divisor)


@kernel
def apply(layer: Layer, slots: Integers, places: Integers) -> None:
    """Bring the slots' targets up to date, and clear `changed`. `places` is room to work in."""
    count, size = 0, len(layer.cells) * WIDTH
    for slot in slots:
        for row in range(layer.rows):
            # No later window reads this line, so it can gather the flags of the lines below it.
            line = layer.changed[slot, row * layer.stride * layer.width :]
            for down in range(1, layer.window[0]):
                below = line[down * layer.width :]
                for k in range(layer.width):
                    line[k] |= below[k]
            for column in range(layer.columns):
                if _any(line[column * layer.stride :], layer.window[1]):
                    place, corner = row * layer.columns + column, row * layer.width + column
                    start = slot * layer.source.shape[1] + corner * layer.stride * layer.depth
                    places[count, 0] = start
                    places[count, 1] = slot * layer.target.shape[1] + place * size
                    layer.changes[slot, place] = 1
                    count += 1
        changed = layer.changed[slot]
        for k in range(len(changed)):
            changed[k] = 0
    for spare in range(count, count + TILE if count else 0):  # The last tile repeats a place.
        places[spare, 0], places[spare, 1] = places[count - 1, 0], places[count - 1, 1]
    for vector in range(len(layer.cells)):
        for first in range(0, count, TILE):
            _tile(layer, vector, places[first:])


@inline
def _tile(layer: Layer, vector: int, places: Integers) -> None:
    """Several places share each load of the weights."""
    cells, source, taps = layer.cells[vector], layer.source, layer.taps
    a = b = c = d = e = f = load(cells, 0)
    for k in range(len(taps)):
        weights, tap = load(cells, (k + 1) * WIDTH), taps[k]
        a = fma(weights, repeat(source, places[0, 0] + tap), a)
        b = fma(weights, repeat(source, places[1, 0] + tap), b)
        c = fma(weights, repeat(source, places[2, 0] + tap), c)
        if _HAS_ROOM:
            d = fma(weights, repeat(source, places[3, 0] + tap), d)
            e = fma(weights, repeat(source, places[4, 0] + tap), e)
            f = fma(weights, repeat(source, places[5, 0] + tap), f)
    for k, total in enumerate((a, b, c, d, e, f)[:TILE]):
        store(layer.target, places[k, 1] + vector * WIDTH, _activated(layer.activation, total))


@inline
def _activated(activation: int, x: Any) -> Any:
    if activation == Activation.TANH.value:
        return loose_tanh(x)
    return x if activation == LINEAR else clip(x, f32(0), f32(np.inf))  # type: ignore[arg-type]


@inline
def _any(flags: Flags, count: int) -> bool:
    found = np.uint8(0)
    for k in range(count):
        found = np.uint8(found | flags[k])
    return bool(found)
