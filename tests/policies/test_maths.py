"""The accuracy that `jit/maths.py` claims, of the machine code that the kernels run."""

import math

import numba
import numpy as np
import pytest

from evalfleet.jit import maths, vectors
from tests.support import reference


@numba.njit
def tanh(values):
    found = np.empty_like(values)
    for i in range(len(values)):
        found[i] = maths.tanh(values[i])
    return found


@numba.njit
def loose_tanh_in_vectors(values):
    found = np.empty_like(values)
    for i in range(0, len(values), vectors.WIDTH):
        vectors.store(found, i, maths.loose_tanh(vectors.load(values, i)))
    return found


@numba.njit
def sincos(angles):
    found = np.empty((2, len(angles)))
    for i in range(len(angles)):
        found[0, i], found[1, i] = maths.sincos(angles[i])
    return found


@numba.njit
def normals(state, count):
    found = np.empty(count)
    for i in range(count):
        found[i], state = maths.normal(state)
    return found


def test_tanh_is_within_4e_7_odd_and_never_beyond_1():
    first, last = np.float32([2**-10, 10]).view(np.uint32)
    for start in range(first, last, 2**23):  # Every float32 between the two.
        values = np.arange(start, start + 2**23, dtype=np.uint32).view(np.float32)
        found = tanh(values)
        assert np.abs(found - np.tanh(values, dtype=np.float64)).max() <= 4e-7
        assert found.max() <= 1
        loose = loose_tanh_in_vectors(values)
        assert (np.minimum(loose, 1) == found).all()
        assert loose.max() <= 1 + 4e-7
        assert (tanh(-values[::64]) == -found[::64]).all()


def test_tanh_at_the_ends_of_its_range():
    found = tanh(np.float32([0, 1e-30, 3e38, np.inf, -np.inf, np.nan]))
    np.testing.assert_allclose(found, [0, 1e-30, 1, 1, -1, np.nan], rtol=4e-7)


@pytest.mark.parametrize("largest", [1e-6, 1, 10, 1e4, 1e8])
def test_sincos_is_within_3e_16_up_to_1e8(largest):
    angles = np.random.default_rng(0).uniform(-largest, largest, 200_000)
    at_the_joins = np.rint(angles / (math.pi / 4)) * (math.pi / 4)
    for x in (angles, at_the_joins):
        exact = np.array([np.sin(x, dtype=np.longdouble), np.cos(x, dtype=np.longdouble)])
        assert np.abs(sincos(x) - exact).max() <= 3e-16


def test_sincos_of_what_is_not_finite_is_nan():
    assert np.isnan(sincos(np.array([np.nan, np.inf]))).all()


def test_normal_is_box_muller_on_splitmix64():
    expected = reference.take(reference.gaussians(5), 1000)
    np.testing.assert_allclose(normals(np.uint64(reference.mix(5)), 1000), expected, atol=1e-14)


def test_normal_has_the_moments_of_a_standard_normal():
    draws = normals(np.uint64(1), 1_000_000)
    moments = [np.mean(draws**power) for power in (1, 2, 3, 4)]
    assert moments == pytest.approx([0, 1, 0, 3], abs=0.03)
    assert abs(np.mean(draws[1:] * draws[:-1])) < 0.005
