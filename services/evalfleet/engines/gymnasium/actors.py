"""What gives a table's seats their actions."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from evalfleet.engines.engine import NOT_A_NUMBER, Pulse
from evalfleet.policies.kernels.act import act_each, addresses, begin_one
from evalfleet.policies.kernels.lanes import allocate
from evalfleet.policies.network import Network
from evalfleet.spec.weights import Matrix


class Actors(Protocol):
    """A policy for each seat.

    Attributes:
        inputs: `(seats, at least inputs)`. An observation goes at the head of its row.
        actions: `(seats, controls)`, written by `act`.
        failures: Each seat whose new action is NaN, and why. Whoever reads it empties it.
    """

    inputs: NDArray[Any]
    actions: NDArray[np.float64]
    failures: dict[int, str]

    def holding(self, weights: Matrix, pulse: Pulse) -> AbstractContextManager[None]:
        """While this lasts, episodes can be played with rows of these weights."""

    def begin(self, seat: int, row: int, seed: int) -> None: ...

    def end(self, seat: int) -> None: ...

    def act(self) -> list[int]:
        """Gives the seats that have a new action. Each is stepped or ended before the next call."""


def note_nans(actors: Actors, seats: list[int]) -> None:
    """Add to the failures those of these seats whose action is NaN."""
    values = actors.actions
    if math.isnan(values.flat[values.argmax()]):  # It finds a NaN, and sooner than `max`.
        for seat in filter(np.isnan(values.max(axis=1)).__getitem__, seats):
            actors.failures.setdefault(seat, NOT_A_NUMBER)


class CompiledActors:
    """All seats act in one call of the compiled kernels."""

    def __init__(self, network: Network, seats: int) -> None:
        self._network = network
        self._lanes = allocate(network, 1, seats)
        self.playing = np.zeros(seats, np.bool_)
        self._seats: list[int] = []
        program = network.program
        self._act = partial(
            act_each.function, *addresses(program), program, self._lanes, self.playing
        )
        self._begin = partial(begin_one, self._lanes.cells, self._lanes.noise)
        self.inputs = self._lanes.signals
        self.actions = self._lanes.actions[:, :, 0]
        self.failures: dict[int, str] = {}
        self._begin(0, np.empty(0, np.float32), 0)  # Compiles now, on no episode's clock.

    @contextmanager
    def holding(self, weights: Matrix, pulse: Pulse) -> Iterator[None]:
        self._cells = self._network.unpack(weights)
        try:
            yield
        finally:
            del self._cells

    def begin(self, seat: int, row: int, seed: int) -> None:
        self._begin(seat, self._cells[row], seed)
        self.playing[seat] = True
        self._seats.append(seat)

    def end(self, seat: int) -> None:
        self.playing[seat] = False
        self._seats.remove(seat)

    def act(self) -> list[int]:
        if self._act():
            note_nans(self, [seat for seat in self._seats if self.playing[seat]])
        return self._seats.copy()

    def memories(self, seat: int) -> list[Matrix]:
        """A view of each agent's memory, which a stint may read and write between actions."""
        return [self._lanes.cells[seat, : self._network.memory]]


class ContextualActors:
    """Takes the context off the end of each row, and leaves it in the inputs for the episode."""

    def __init__(self, actors: Actors, place: slice) -> None:
        self._actors, self._place = actors, place
        self.inputs, self.actions, self.failures = actors.inputs, actors.actions, actors.failures

    def holding(self, weights: Matrix, pulse: Pulse) -> AbstractContextManager[None]:
        size = self._place.stop - self._place.start
        self._contexts = weights[:, -size:].copy()
        return self._actors.holding(weights[:, :-size], pulse)

    def begin(self, seat: int, row: int, seed: int) -> None:
        self._actors.begin(seat, row, seed)
        self.inputs[seat, self._place] = self._contexts[row]

    def end(self, seat: int) -> None:
        self._actors.end(seat)

    def act(self) -> list[int]:
        return self._actors.act()
