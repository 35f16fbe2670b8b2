"""The noise that a seed names. `docs/reference/formats.md` specifies it, and it may never change.

So it shares no arithmetic with other kernels, and calls no library's logarithm or sine.
"""

import math

import numpy as np
from numpy.typing import NDArray

from evalfleet.jit import inline, kernel
from evalfleet.jit.maths import scramble  # type: ignore[attr-defined]
from evalfleet.spec.seeds import GOLDEN

u64 = np.uint64

# Taylor series in the square of the argument, highest power first.
_ATANH = tuple(1 / (2 * k + 1) for k in range(7, -1, -1))
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(7, -1, -1))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(7, -1, -1))
_LN_2 = 0.6931471805599453
_BITS_OF_THREE_QUARTERS = 0x3FE8_0000_0000_0000


def draw(seed: int, count: int) -> NDArray[np.float32]:
    values = np.empty(count + count % 2, np.float32)
    _fill(seed, values)
    return values[:count]


@kernel
def _fill(seed: int, values: NDArray[np.float32]) -> None:
    """Box-Muller, with a pair of values from each output of SplitMix64."""
    start = scramble(u64(seed))  # type: ignore[arg-type]
    for pair in range(len(values) // 2):
        bits = scramble(start + u64(pair + 1) * u64(GOLDEN))
        radius = math.sqrt(-2.0 * _log((float(bits >> u64(32)) + 0.5) * 2.0**-32))
        angle = (float(bits & u64(2**30 - 1)) + 0.5) * (math.pi * 2.0**-31)
        across = radius * _series(_COSINE, angle * angle)
        up = radius * (angle * _series(_SINE, angle * angle))
        values[2 * pair] = -across if bits & u64(2**30) else across
        values[2 * pair + 1] = -up if bits & u64(2**31) else up


@inline
def _log(x: float) -> float:
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _BITS_OF_THREE_QUARTERS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)  # from 0.75 up to 1.5
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return float(exponent * _LN_2 + 2.0 * ratio * _series(_ATANH, ratio * ratio))


@inline
def _series(c: tuple[float, ...], z: float) -> float:
    high = ((c[0] * z + c[1]) * z + c[2]) * z + c[3]
    return (((high * z + c[4]) * z + c[5]) * z + c[6]) * z + c[7]
