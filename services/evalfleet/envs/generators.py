"""The global random generators, which any environment may draw from."""

import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    for generator in _of_torch():
        generator.manual_seed(seed)


def fingerprint() -> bytes:
    """Changes whenever one of them is drawn from."""
    of_torch = [generator.get_state().numpy() for generator in _of_torch()]
    return pickle.dumps((random.getstate(), np.random.get_state(), of_torch))


def are_as_seeded(seed: int) -> bool:
    """Whether none has changed since `seed_all(seed)`. It leaves them seeded so.

    Seeding them again and comparing a draw is far quicker than two fingerprints.
    """
    draws = []
    for _ in range(2):
        of_torch = [generator.get_state().numpy().tobytes() for generator in _of_torch()]
        draws.append((random.random(), np.random.random(), of_torch))
        seed_all(seed)
    return draws[0] == draws[1]


def preserved(are_used: bool) -> AbstractContextManager[None]:
    """Puts them back afterwards. With `workers=0` they are the caller's own."""
    return _preserved() if are_used else nullcontext()


@contextmanager
def _preserved() -> Iterator[None]:
    pythons, numpys = random.getstate(), np.random.get_state()
    torchs = [(generator, generator.get_state()) for generator in _of_torch()]
    try:
        yield
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)
        for generator, state in torchs:
            generator.set_state(state)


def _of_torch() -> list[Any]:
    torch = sys.modules.get("torch")
    return [torch.default_generator, *torch.cuda.default_generators] if torch else []
