"""The pieces that networks are made of."""

import numpy as np
from numpy.typing import NDArray

from evalfleet.jit import inline, on_cpu
from evalfleet.jit.maths import clip, f32, fma, loose_tanh
from evalfleet.jit.tiles import sum_tile
from evalfleet.jit.vectors import WIDTH, load, store
from evalfleet.policies.network import LINEAR, Activation

Floats = NDArray[np.float32]


@inline
def dense(
    cells: Floats,
    source: Floats,
    target: Floats,
    inputs: int,
    outputs: int,
    width: int,
    copies: int,
    activation: int,
) -> None:
    """Apply the layer at the head of `cells`, and tanh or ReLU. On a GPU, a thread is a lane."""
    for j in range(outputs):
        total = cells[j]
        for i in range(inputs):
            total += cells[(i + 1) * outputs + j] * source[i]
        target[j] = _activated(activation, total)


@on_cpu(dense)
def _dense_in_vectors(
    cells: Floats,
    source: Floats,
    target: Floats,
    inputs: int,
    outputs: int,
    width: int,
    copies: int,
    activation: int,
) -> None:
    """It may read and overwrite up to a tile further."""
    if copies > 1:  # No weight is used twice, so a tile would save nothing.
        size = outputs * WIDTH
        for j in range(0, size, WIDTH):
            total = load(cells, j)
            for i in range(inputs):
                total = fma(load(cells, (i + 1) * size + j), load(source, i * WIDTH), total)
            store(target, j, _activated(activation, total))
        return
    done = 0
    while done < outputs:
        done += sum_tile(cells, source, target, (inputs, outputs, done, width))
    for k in range(0, 0 if activation == LINEAR else outputs * width, WIDTH):
        store(target, k, _activated(activation, load(target, k)))


@inline
def _activated(activation: int, x: np.float32) -> np.float32:
    if activation == Activation.TANH.value:
        return loose_tanh(x)
    return x if activation == LINEAR else clip(x, f32(0), f32(np.inf))  # type: ignore[arg-type, return-value]


@inline
def copy(source: Floats, target: Floats) -> None:
    for k in range(len(target)):
        target[k] = source[k]


@inline
def rescale(scales_and_shifts: Floats, signals: Floats, width: int) -> None:
    for i in range(len(scales_and_shifts) // 2):
        scale, shift = scales_and_shifts[2 * i], scales_and_shifts[2 * i + 1]
        values = signals[i * width :]
        for lane in range(width):
            values[lane] = values[lane] * scale + shift
