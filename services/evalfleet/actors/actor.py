"""What the Python loop needs of a policy."""

import math
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec.heartbeat import Heartbeat
from evalfleet.spec.report import NOT_A_NUMBER
from evalfleet.spec.weights import Matrix

Noise = NDArray[np.uint64]


class Actor(Protocol):
    """A policy for each slot, in which one episode plays at a time.

    Attributes:
        inputs: `(slots, inputs)`, where each slot's observation goes.
        actions: `(slots, controls)`, written by `act`.
        failures: Each slot whose new action is NaN, and why. Whoever reads it empties it.
    """

    inputs: NDArray[Any]
    actions: NDArray[np.float64]
    failures: dict[int, str]

    def load(self, weights: Matrix, heartbeat: Heartbeat) -> AbstractContextManager[None]:
        """While this lasts, episodes can be played with rows of these weights."""

    def begin(self, slot: int, row: int, noise: Noise, memory: Matrix) -> None:
        """`noise` and `memory` are the episode's rows of `Episodes.noise` and `.memories`."""

    def end(self, slot: int, noise: Noise, memory: Matrix) -> None:
        """Writes the two back."""

    def act(self) -> list[int]:
        """Gives the slots that have a new action. Each is stepped or ended before the next call."""


def note_nans(actor: Actor, slots: list[int]) -> None:
    """Add to the failures those of these slots whose action is NaN."""
    values = actor.actions
    if math.isnan(values.flat[values.argmax()]):  # It finds a NaN, and sooner than `max`.
        for slot in filter(np.isnan(values.max(axis=1)).__getitem__, slots):
            actor.failures.setdefault(slot, NOT_A_NUMBER)
