import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from evalfleet.envs.compiled.seeding import uniform_draws


@given(st.lists(st.integers(0, 2**63 - 1), min_size=1), st.integers(1, 9))
@example([0, 1, 2**31 - 1, 2**32 - 1, 2**32, 2**63 - 1], 300)
@example(list(range(2000)), 4)
def test_draws_are_numpys_own_bit_for_bit(seeds, count):
    low, high = -np.arange(count) / 7, np.full(count, 0.3)
    expected = [np.random.default_rng(seed).uniform(low, high).tolist() for seed in seeds]
    assert uniform_draws(np.array(seeds), low, high - low).tolist() == expected
