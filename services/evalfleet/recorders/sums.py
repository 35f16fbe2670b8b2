"""Running sums for each episode. They are added step by step, so no batch changes their bits."""

import numpy as np
from numba import types
from numpy.typing import NDArray

from evalfleet.jit import inline
from evalfleet.jit.loops import side_by_side
from evalfleet.jit.routines import Routine
from evalfleet.jit.vectors import WIDTH
from evalfleet.spec.episodes import Indices

Doubles = NDArray[np.float64]

# Rows that are a power of two apart would compete for the same lines of the cache.
_PADDING = 8


class Sums:
    def __init__(self, episodes: int) -> None:
        _add.compile()  # Now, so that no episode is charged for it.
        self._sums: Doubles = np.empty((0, 2, episodes + _PADDING))

    def add(self, episodes: Indices, values: Doubles) -> None:
        """`values` are `(steps, n)`."""
        if not len(self._sums):
            self._sums = np.zeros((values.shape[1], *self._sums.shape[1:]))
        _add(self._sums, episodes, np.ascontiguousarray(values.T))

    def table(self) -> Doubles:
        """`(episodes, 2, n)`: the sums of the values, and of their squares."""
        return self._sums.T[:-_PADDING].copy()


@inline
def _add_value(arrays: tuple[Doubles, Doubles, Doubles], at: int) -> None:
    values, totals, squares = arrays
    totals[at] += values[at]
    squares[at] += values[at] * values[at]


def _add_each_step(sums: Doubles, episodes: Indices, values: Doubles) -> None:
    """Neighbouring lanes often play consecutive episodes, and such a run is added in vectors."""
    start = 0
    while start < len(episodes):
        first, count = episodes[start], 1
        while start + count < len(episodes) and episodes[np.uint64(start + count)] == first + count:
            count += 1
        if count < WIDTH:
            for j in range(count):
                episode, step = np.uint64(first + j), np.uint64(start + j)
                for k in range(len(values)):
                    sums[k, 0, episode] += values[k, step]
                    sums[k, 1, episode] += values[k, step] * values[k, step]
        for k in range(len(values) if count >= WIDTH else 0):
            arrays = values[k][start:], sums[k, 0][first:], sums[k, 1][first:]
            side_by_side(_add_value, arrays, count)
        start += count


# `numpy.add.at` is ten times slower on rows.
_add = Routine(_add_each_step, types.float64[:, :, ::1], types.int64[::1], types.float64[:, ::1])
