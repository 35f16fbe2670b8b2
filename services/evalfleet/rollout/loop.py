"""What every loop offers."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from evalfleet.spec.episodes import Episodes, Indices
from evalfleet.spec.heartbeat import Heartbeat
from evalfleet.spec.samples import Columns
from evalfleet.spec.weights import Matrix

# Plays these episodes, each from a reset until it ends, fails or reaches its stop.
Play = Callable[[Indices], None]


class Recording(NamedTuple):
    """What recorders need of each step, in the words of `Recorder`, and where it goes."""

    signals: frozenset[str] = frozenset()
    add: Callable[[Columns], None] = lambda steps: None


class Loop(Protocol):
    def load(
        self, weights: Matrix, episodes: Episodes, recording: Recording, heartbeat: Heartbeat
    ) -> AbstractContextManager[Play]: ...
