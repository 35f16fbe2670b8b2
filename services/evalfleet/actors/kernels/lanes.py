"""Episodes side by side.

Value `k` of lane `l` is at `k * width + l`. With `WIDTH` lanes a vector spans the lanes; with
one lane or `FEW` it spans a layer's outputs. Each sum runs in the same order either way.

Lanes that all play one candidate may share a single copy of its weights, after their memories.
`FEW` lanes always do.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from evalfleet.jit import inline
from evalfleet.jit.maths import clip
from evalfleet.jit.routines import record
from evalfleet.jit.tiles import LARGEST_TILE
from evalfleet.jit.vectors import WIDTH
from evalfleet.policies.network import Network, Program
from evalfleet.spec.weights import Matrix


class Lanes(NamedTuple):
    cells: NDArray[np.float32]
    signals: NDArray[np.float32]
    noise: NDArray[np.uint64]  # (width,): each lane's generator
    actions: NDArray[np.float64]  # (controls, width)
    copies: int  # of the weights: the width, or 1


PROGRAM = record(
    Program, *[types.int64] * 3, types.int64[::1], types.float32[::1], types.float64[:, ::1]
)
LANES = record(
    Lanes, *[types.float32[::1]] * 2, types.uint64[::1], types.float64[:, ::1], types.int64
)


def allocate(network: Network, width: int, *groups: int, shared: bool = False) -> Lanes:
    """Room for `width` lanes, with `groups` as leading dimensions of every array."""
    copies = 1 if shared else width
    return Lanes(
        _vector_aligned(groups, network.memory * width + (network.cells - network.memory) * copies),
        _vector_aligned(groups, network.signals * width),
        np.zeros((*groups, width), np.uint64),
        np.zeros((*groups, len(network.program.controls), width)),
        copies,
    )


@inline
def begin(lanes: Lanes, lane: int, fresh: Matrix, memory: Matrix, noise: np.uint64) -> None:
    """Start an episode from a candidate's first cells, or from `memory` where that is not NaN."""
    _interleave(fresh, lanes.cells[lane:], len(lanes.noise))
    for k in range(len(memory)):
        if not math.isnan(memory[k]):
            lanes.cells[k * len(lanes.noise) + lane] = memory[k]
    lanes.noise[lane] = noise


@inline
def normalized(statistics: NDArray[np.float64], place: int, value: float) -> float:
    """By a table from `policies.preprocessing.statistics`."""
    limit = statistics[2, place]
    return clip((value - statistics[0, place]) / statistics[1, place], -limit, limit)


@inline
def take_weights(lanes: Lanes, lane: int, cells: Matrix, memory: int) -> None:
    """Give a lane those of a candidate's cells that follow its `memory`."""
    start = memory * len(lanes.noise) + (lane if lanes.copies > 1 else 0)
    _interleave(cells[memory:], lanes.cells[start:], lanes.copies)


@inline
def _interleave(source: Matrix, target: Matrix, stride: int) -> None:
    for k in range(len(source)):
        target[np.uint64(k * stride)] = source[k]  # Unsigned, so not checked for wrapping round.


def _vector_aligned(groups: tuple[int, ...], size: int) -> NDArray[np.float32]:
    """Starts on a cache line, and ends with room for a last tile to overrun."""
    shape = (*groups, (size // WIDTH + 1) * WIDTH + LARGEST_TILE)
    count = math.prod(shape)
    room = np.zeros(count + WIDTH, np.float32)
    start = -room.ctypes.data % 64 // room.itemsize
    return room[start : start + count].reshape(shape)
