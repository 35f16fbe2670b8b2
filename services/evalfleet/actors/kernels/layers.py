"""The pieces that networks are made of."""

import numpy as np
from numpy.typing import NDArray

from evalfleet.jit import inline, on_cpu
from evalfleet.jit.maths import clip, f32, fma, loose_tanh
from evalfleet.jit.vectors import WIDTH, load, repeat, store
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
    """With one lane it may overwrite `WIDTH` further."""
    if copies > 1:
        size = outputs * WIDTH
        for j in range(0, size, WIDTH):
            total = load(cells, j)
            for i in range(inputs):
                total = fma(load(cells, (i + 1) * size + j), load(source, i * WIDTH), total)
            store(target, j, _activated(activation, total))
        return
    # Two vectors at once, to hide the time that an addition takes. An odd one is its own twin.
    step = WIDTH // width
    for j in range(0, outputs, 2 * step):
        k = j + step if j + step < outputs else j
        if width == 1:
            total, twin = load(cells, j), load(cells, k)
            for i in range(inputs):
                value, weights = repeat(source, i), (i + 1) * outputs
                total = fma(load(cells, weights + j), value, total)
                twin = fma(load(cells, weights + k), value, twin)
        else:
            total, twin = repeat(cells, j), repeat(cells, k)
            for i in range(inputs):
                value, weights = load(source, i * WIDTH), (i + 1) * outputs
                total = fma(repeat(cells, weights + j), value, total)
                twin = fma(repeat(cells, weights + k), value, twin)
        store(target, j * width, _activated(activation, total))
        if k != j:
            store(target, k * width, _activated(activation, twin))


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
