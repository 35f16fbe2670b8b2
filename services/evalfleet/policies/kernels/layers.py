"""The pieces that networks are made of."""

import numpy as np
from numpy.typing import NDArray

from evalfleet.jit import inline, on_cpu
from evalfleet.jit.maths import tanh
from evalfleet.policies.kernels.vectors import add_product, load, repeat, store
from evalfleet.policies.network import WIDTH, Activation

Floats = NDArray[np.float32]


@inline
def dense(
    cells: Floats, source: Floats, target: Floats, inputs: int, outputs: int, width: int
) -> None:
    """Apply the layer at the head of `cells`. On a GPU, each thread is one lane."""
    for j in range(outputs):
        total = cells[j]
        for i in range(inputs):
            total += cells[(i + 1) * outputs + j] * source[i]
        target[j] = total


@on_cpu(dense)
def _dense_in_vectors(
    cells: Floats, source: Floats, target: Floats, inputs: int, outputs: int, width: int
) -> None:
    """With one lane it may overwrite `WIDTH` further."""
    size = outputs * width
    if width == 1:
        for j in range(0, outputs, WIDTH):
            total = load(cells, j)
            for i in range(inputs):
                total = add_product(total, load(cells, (i + 1) * outputs + j), repeat(source[i]))
            store(target, j, total)
    elif inputs < outputs:  # The longer loop goes inside. Each sum still runs in input order.
        for i in range(inputs):
            value, sums, weights = load(source, i * WIDTH), target if i else cells, (i + 1) * size
            for j in range(0, size, WIDTH):
                store(target, j, add_product(load(sums, j), load(cells, weights + j), value))
    else:
        for j in range(0, size, WIDTH):
            total = load(cells, j)
            for i in range(inputs):
                total = add_product(total, load(cells, (i + 1) * size + j), load(source, i * WIDTH))
            store(target, j, total)


@inline
def activate(activation: int, values: Floats) -> None:
    if activation == Activation.TANH.value:
        for k in range(len(values)):
            values[k] = tanh(values[k])
    else:
        for k in range(len(values)):
            values[k] = np.float32(0) if values[k] < 0 else values[k]


@inline
def copy(source: Floats, target: Floats) -> None:
    for k in range(len(target)):
        target[k] = source[k]
