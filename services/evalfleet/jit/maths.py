"""Elementary functions with no branch and no call, so that loops over them vectorise."""

import math
from fractions import Fraction
from typing import TypeVar

import numpy as np

from evalfleet.jit import inline, on_cpu
from evalfleet.jit.vectors import clamp, multiply_add
from evalfleet.spec.seeds import GOLDEN, scramble

Real = TypeVar("Real", float, np.float32)

f32 = np.float32
inline(scramble)

_NO_FRACTION = 1.5 * 2**52  # A float64 this large has no bits left for a fraction.

# A minimax fit of tanh(x) / x in x**2 on [0, 9]. Beyond 9, tanh is 1 in float32.
_TOP = 1.3419828e-08, 2.0661266e-05, 0.0034989964, 0.1338398, 1
_BOTTOM = 7.8047316e-07, 3.2910387e-04, 0.025890207, 0.467173, 1
# A leading 1 saves a multiplication.
_TANH_TOP, _TANH_BOTTOM = (tuple(f32(c / _TOP[0]) for c in part) for part in (_TOP, _BOTTOM))

# Taylor series, highest power first and less the leading term.
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8, 0, -1))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(8, 0, -1))

# Pi / 2 in three parts. The first two are short, so their whole multiples are exact.
_QUARTER_TURN = Fraction("3.14159265358979323846264338327950288419716939937510") / 2
_COARSE = Fraction(round(_QUARTER_TURN * 2**24), 2**24)
_MEDIUM = Fraction(round((_QUARTER_TURN - _COARSE) * 2**48), 2**48)
_PARTS = float(_COARSE), float(_MEDIUM), float(_QUARTER_TURN - _COARSE - _MEDIUM)


@inline
def clip(x: float, low: float, high: float) -> float:
    """NaN stays NaN."""
    x = low if x < low else x
    return high if x > high else x


@on_cpu(clip)
def _clip_vectors_too(x: float, low: float, high: float) -> float:
    return clamp(x, low, high)  # type: ignore[no-any-return]


@inline
def fma(a: Real, b: Real, c: Real) -> Real:
    return a * b + c


@on_cpu(fma)
def _fma_in_one_instruction(a: Real, b: Real, c: Real) -> Real:
    return multiply_add(a, b, c)  # type: ignore[no-any-return]


@inline
def rint(x: float) -> float:
    """The nearest whole number, for `x` up to 2**51. numba-cuda has no `np.rint`."""
    return (x + _NO_FRACTION) - _NO_FRACTION


@on_cpu(rint)
def _rint_in_one_instruction(x: float) -> float:
    return np.rint(x)  # type: ignore[no-any-return]


@inline
def loose_tanh(x: np.float32) -> np.float32:
    """Within 4e-7 of the true value, and so perhaps beyond 1. On a CPU it takes vectors too."""
    x = clip(x, f32(-9), f32(9))  # type: ignore[arg-type, assignment]
    return x * _quartic(_TANH_TOP, x * x) / _quartic(_TANH_BOTTOM, x * x)


@inline
def tanh(x: np.float32) -> np.float32:
    """Within 4e-7 of the true value, and never beyond 1."""
    return f32(clip(loose_tanh(x), f32(-1), f32(1)))  # type: ignore[arg-type]


@inline
def sigmoid(x: np.float32) -> np.float32:
    return f32(0.5) * tanh(f32(0.5) * x) + f32(0.5)


@inline
def sincos(x: float) -> tuple[float, float]:
    """Within 3e-16 of the true values, for angles up to 1e8."""
    quarters = rint(x * (2 / math.pi))
    x = fma(quarters, -_PARTS[2], fma(quarters, -_PARTS[1], fma(quarters, -_PARTS[0], x)))
    sine = fma(x * (x * x), septic(_SINE, x * x), x)
    cosine = fma(x * x, septic(_COSINE, x * x), 1.0)
    # Turn back by those quarters. One factor is 0 and the other 1 or -1, so nothing is rounded.
    quarters = fma(rint(quarters * 0.25), -4.0, quarters)
    along = 1.0 - abs(quarters)
    across = fma(quarters, along, quarters)
    return fma(sine, along, cosine * across), fma(cosine, along, -sine * across)


@inline
def normal(state: np.uint64) -> tuple[float, np.uint64]:
    """A standard normal number and the next state: Box-Muller on SplitMix64."""
    first = state + np.uint64(GOLDEN)
    second = first + np.uint64(GOLDEN)
    radius = math.sqrt(-2.0 * math.log(1.0 - _unit(first)))
    return radius * sincos(2 * math.pi * _unit(second))[1], second


@inline
def uniform(state: np.uint64) -> tuple[float, np.uint64]:
    """A number strictly between 0 and 1, and the next state."""
    state += np.uint64(GOLDEN)
    return max(_unit(state), 2.0**-54), state


@inline
def _unit(state: np.uint64) -> float:
    return float(scramble(state) >> np.uint64(11)) * 2.0**-53  # type: ignore[arg-type]


@inline
def _quartic(c: tuple[np.float32, ...], z: np.float32) -> np.float32:
    return fma(fma(fma(fma(c[0], z, c[1]), z, c[2]), z, c[3]), z, c[4])


@inline
def septic(c: tuple[Real, ...], z: Real) -> Real:
    """The polynomial of eight coefficients, highest power first."""
    high = fma(fma(fma(c[0], z, c[1]), z, c[2]), z, c[3])
    return fma(fma(fma(fma(high, z, c[4]), z, c[5]), z, c[6]), z, c[7])
