"""Seeds are part of every published number, so these values may never change."""

import numpy as np
import pytest

from evalfleet.spec import seeds


@pytest.mark.parametrize(
    ("job_seed", "expected"),
    [
        (0, [117930986, 801324025, 2132848211, 414842475]),
        (1, [15776682, 1012379503, 572713343, 983555873]),
        (2**63 - 1, [1134828044, 386328019, 949947029, 829446178]),
    ],
)
def test_episode_seeds_are_pinned(job_seed, expected):
    assert seeds.episode_seeds(job_seed, np.array([0, 1, 2, 9_999_999])).tolist() == expected


def test_uniform_is_splitmix64():
    first_outputs = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert seeds.uniform(0, 3).tolist() == [(bits >> 11) / 2**53 for bits in first_outputs]


def test_a_job_repeats_no_seed_and_each_fits_a_c_int():
    found = np.sort(seeds.episode_seeds(3, np.arange(2_000_000)))
    assert np.diff(found).min() > 0
    assert 0 <= found[0] < found[-1] < 2**31


def test_a_thousand_generations_share_no_seed():
    found = np.sort([seeds.episode_seeds(seed, np.arange(1000)) for seed in range(1000)], None)
    assert np.diff(found).min() > 0
