"""The noise is a promise to stored chains: these values may never change."""

import hashlib
import math

import numpy as np
import pytest
from scipy import stats

import evalfleet as ef


def split_mix(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def series(term, z):
    total = term(7)
    for k in range(6, -1, -1):
        total = total * z + term(k)
    return total


def specified(seed, count):
    """What docs/reference/formats.md says, in plain Python."""
    values = []
    for pair in range(-(-count // 2)):
        bits = split_mix((split_mix(seed) + (pair + 1) * 0x9E3779B97F4A7C15) % 2**64)
        m, e = math.frexp(((bits >> 32) + 0.5) / 2**32)
        m, e = (m, e) if m >= 0.75 else (2 * m, e - 1)
        t = (m - 1) / (m + 1)
        log = e * 0.6931471805599453 + 2 * t * series(lambda k: 1 / (2 * k + 1), t * t)
        r, a = math.sqrt(-2 * log), (bits % 2**30 + 0.5) * (math.pi / 2**31)
        x = r * series(lambda k: (-1) ** k / math.factorial(2 * k), a * a)
        y = r * (a * series(lambda k: (-1) ** k / math.factorial(2 * k + 1), a * a))
        values += [-x if bits >> 30 & 1 else x, -y if bits >> 31 & 1 else y]
    return np.array(values[:count], np.float32)


@pytest.mark.parametrize("seed", [0, 1, 2**32 - 1, 2**63 - 1])
@pytest.mark.parametrize("count", [0, 1, 7, 4096])
def test_it_is_what_the_specification_says(seed, count):
    assert ef.noise(seed, count).tobytes() == specified(seed, count).tobytes()


def test_pinned_vectors():
    assert ef.noise(0, 2).view(np.uint32).tolist() == [0xBD73FBC6, 0x3EFD396E]
    assert ef.noise(2**63 - 1, 2).view(np.uint32).tolist() == [0x3F41655F, 0xBF461830]
    assert hashlib.sha256(ef.noise(12345, 1_000_000)).hexdigest()[:24] == "494c4c1fb8c4f50c2a511f00"


def test_it_is_standard_normal_and_uncorrelated():
    values = ef.noise(7, 400_000).astype(float)
    assert stats.kstest(values, "norm").pvalue > 0.01
    assert stats.kurtosis(values) == pytest.approx(0, abs=0.03)
    others = [np.roll(values, 1), ef.noise(8, 400_000), np.roll(values, 1) ** 2]
    assert np.abs(np.corrcoef([values, values**2, *others])[:2, 2:]).max() < 0.01


@pytest.mark.parametrize("seed", [-1, 2**63, 0.5, None])
def test_a_bad_seed_is_named(seed):
    with pytest.raises(ef.InvalidJobError, match="seed: expected an integer"):
        ef.noise(seed, 3)
