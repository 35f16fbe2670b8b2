import random

import numpy as np
import pytest

from evalfleet.envs import generators


def torchs():
    return pytest.importorskip("torch", reason="needs the torch extra").rand(1)


@pytest.mark.parametrize("seed", [0, 2**63 - 1])
@pytest.mark.parametrize(
    "use",
    [
        lambda: random.getrandbits(1),
        lambda: random.seed(7),
        lambda: np.random.standard_normal(),
        lambda: np.random.random(312),  # Exactly one round of its state
        torchs,
    ],
)
def test_any_use_of_a_global_generator_is_seen(use, seed):
    use()  # It may load torch.
    with generators.preserved(True):
        generators.seed_all(seed)
        seeded = generators.fingerprint()
        assert generators.are_as_seeded(seed)
        assert generators.fingerprint() == seeded
        use()
        assert not generators.are_as_seeded(seed)
