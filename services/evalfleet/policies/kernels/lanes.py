"""Episodes side by side.

Value `k` of lane `l` is at `k * width + l`. With `WIDTH` lanes a vector spans the lanes; with
one lane it spans a layer's outputs. Each sum runs in the same order either way.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalfleet.core.seeds import scramble
from evalfleet.core.weights import Matrix
from evalfleet.jit import inline
from evalfleet.policies.network import WIDTH, Network


class Lanes(NamedTuple):
    cells: NDArray[np.float32]
    signals: NDArray[np.float32]
    noise: NDArray[np.uint64]  # (width,): each lane's generator
    actions: NDArray[np.float64]  # (controls, width)


def allocate(network: Network, width: int, *groups: int) -> Lanes:
    """Room for `width` lanes, with `groups` as leading dimensions of every array."""
    return Lanes(
        _vector_aligned(groups, network.cells * width),
        _vector_aligned(groups, network.signals * width),
        np.zeros((*groups, width), np.uint64),
        np.zeros((*groups, len(network.program.controls), width)),
    )


@inline
def begin(lanes: Lanes, lane: int, cells: Matrix, seed: int) -> None:
    """Start an episode. A lane that already has the candidate needs only its memory's cells."""
    width = len(lanes.noise)
    for k in range(len(cells)):
        lanes.cells[k * width + lane] = cells[k]
    lanes.noise[lane] = scramble(np.uint64(seed))  # type: ignore[arg-type]


def _vector_aligned(groups: tuple[int, ...], size: int) -> NDArray[np.float32]:
    """Starts on a cache line, and ends with room for a last vector to overrun."""
    shape = (*groups, (size // WIDTH + 2) * WIDTH)
    count = int(np.prod(shape))
    room = np.zeros(count + WIDTH, np.float32)
    start = -room.ctypes.data % 64 // room.itemsize
    return room[start : start + count].reshape(shape)
