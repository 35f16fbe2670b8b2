"""Saves the state of a library's object, which has no way to do that but a pickle."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import numpy as np

from evalfleet.evolve.optimiser import State


def read(thing: object, paths: Iterable[str]) -> State:
    """The arrays and the numbers at these dotted paths."""
    return {path: np.array(attrgetter(path)(thing)) for path in paths}


def write(thing: object, paths: Iterable[str], state: State, order: Any = "K") -> None:
    """BLAS rounds by the `order` of an array's axes."""
    for path in paths:
        owner, _, name = path.rpartition(".")
        value = np.array(state[path], order=order)
        setattr(
            attrgetter(owner)(thing) if owner else thing,
            name,
            value if value.ndim else value.item(),
        )
