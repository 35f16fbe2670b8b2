"""The numbers that `reset(seed)` draws, a hundred times sooner than NumPy can be seeded.

Gymnasium seeds PCG64 through a SeedSequence. NumPy keeps both streams fixed across releases.
"""

import numpy as np
from numba import types
from numpy.typing import NDArray

from evalfleet.jit import inline
from evalfleet.jit.routines import Routine

Doubles = NDArray[np.float64]
u64 = np.uint64
Wide = tuple[np.uint64, np.uint64]  # The high and the low half of 128 bits.

_LOW = u64(0xFFFFFFFF)
_MULTIPLIER = u64(0x2360ED051FC65DA4), u64(0x4385DF649FCCF645)


def uniform_draws(seeds: NDArray[np.int64], low: Doubles, span: Doubles) -> Doubles:
    """Row `i` is `numpy.random.default_rng(seeds[i]).uniform(low, low + span)`."""
    draws = np.empty((len(seeds), len(low)))
    _draw(np.ascontiguousarray(seeds, np.int64), low, span, np.empty(12, np.uint64), draws)
    return draws


def _draw_each(
    seeds: NDArray[np.uint64], low: Doubles, span: Doubles, room: NDArray[np.uint64], draws: Doubles
) -> None:
    words = room[4:]
    for i in range(len(seeds)):
        _expand(seeds[i], room[:4], words)
        start = words[0] | words[1] << u64(32), words[2] | words[3] << u64(32)
        top, bottom = words[4] | words[5] << u64(32), words[6] | words[7] << u64(32)
        increment = top << u64(1) | bottom >> u64(63), bottom << u64(1) | u64(1)
        state = _add(_multiply(_add(increment, start), _MULTIPLIER), increment)
        for k in range(draws.shape[1]):
            state = _add(_multiply(state, _MULTIPLIER), increment)
            folded, turn = state[0] ^ state[1], state[0] >> u64(58)
            bits = folded >> turn | folded << (u64(64) - turn & u64(63))
            draws[i, k] = low[k] + span[k] * ((bits >> u64(11)) * 2.0**-53)


_BITS, _ROW = types.uint64[::1], types.float64[::1]
_draw = Routine(_draw_each, _BITS, _ROW, _ROW, _BITS, types.float64[:, ::1])


@inline
def _expand(seed: np.uint64, pool: NDArray[np.uint64], words: NDArray[np.uint64]) -> None:
    """SeedSequence: hash the seed into a pool of four 32-bit words, and draw eight from it."""
    key = u64(0x43B0D7E5)
    for k in range(4):
        pool[k], key = _hash(seed & _LOW, key, u64(0x931E8875))
        seed >>= u64(32)
    for source in range(4):
        for target in range(4):
            if source != target:
                hashed, key = _hash(pool[source], key, u64(0x931E8875))
                mixed = (u64(0xCA01F9DD) * pool[target] - u64(0x4973F715) * hashed) & _LOW
                pool[target] = mixed ^ mixed >> u64(16)
    key = u64(0x8B51F9DD)
    for k in range(8):
        words[k], key = _hash(pool[k % 4], key, u64(0x58F38DED))


@inline
def _hash(word: np.uint64, key: np.uint64, stride: np.uint64) -> tuple[np.uint64, np.uint64]:
    next_key = key * stride & _LOW
    word = (word ^ key) * next_key & _LOW
    return word ^ word >> u64(16), next_key


@inline
def _add(a: Wide, b: Wide) -> Wide:
    low = a[1] + b[1]
    return a[0] + b[0] + u64(low < a[1]), low


@inline
def _multiply(a: Wide, b: Wide) -> Wide:
    a_top, a_bottom, b_top, b_bottom = a[1] >> u64(32), a[1] & _LOW, b[1] >> u64(32), b[1] & _LOW
    first = a_top * b_bottom + (a_bottom * b_bottom >> u64(32))
    second = a_bottom * b_top + (first & _LOW)
    carry = a_top * b_top + (first >> u64(32)) + (second >> u64(32))
    return a[0] * b[1] + a[1] * b[0] + carry, a[1] * b[1]
