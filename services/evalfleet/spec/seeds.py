"""Seeds and hashes that depend on no library's release."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

GOLDEN = 0x9E3779B97F4A7C15  # 2**64 divided by the golden ratio

# Simulators hand their seed to APIs that take a C int.
_BITS = 31
_MASK = 2**_BITS - 1


def episode_seeds(job_seed: Any, indices: Any) -> NDArray[np.int64]:
    """The seeds at `indices` of a job seed's sequence. The seed is an int, or a uint64 array.

    All sequences are stretches of one shuffled cycle, so none repeats a seed. Multiples of the
    golden ratio keep the stretches of neighbouring job seeds as far apart as they can be.
    """
    start = ((job_seed + 1) * GOLDEN & 2**64 - 1) >> (64 - _BITS)
    seeds = (indices + np.int64(start)) & _MASK
    for odd in (0x2C1B3C6D, 0x297A2D39):  # Each step can be undone, so no two seeds merge.
        seeds = ((seeds ^ (seeds >> 15)) * odd) & _MASK
    return np.asarray(seeds ^ (seeds >> 15))


def uniform(seed: int, count: int) -> NDArray[np.float64]:
    """The first `count` numbers in [0, 1) of SplitMix64 started from `seed`."""
    counters = np.uint64(seed) + np.arange(1, count + 1, dtype=np.uint64) * np.uint64(GOLDEN)
    return (scramble(counters) >> np.uint64(11)).astype(np.float64) * 2.0**-53


def scramble(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's output function."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
