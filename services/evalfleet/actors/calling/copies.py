"""A fresh copy of the user's policy for each episode, or one copy that is shown not to change."""

import math
from time import perf_counter
from typing import Any

from evalfleet.code.classes import Classes
from evalfleet.code.opening import Pickles
from evalfleet.code.pickling import fingerprint
from evalfleet.spec.errors import PlayAgain

# A policy that opens sooner than this is not worth comparing.
SLOW_SECONDS = 0.005


class Copies:
    """A large table may take longer to open than an episode does to play.

    So a slow one is kept, and compared with what it was after its first episode and at the end of
    each batch. If it has changed, every episode has its own from then on.
    """

    def __init__(self, pickles: Pickles) -> None:
        self._pickles, self._seconds = pickles, dict[int, float]()
        self._kept: tuple[int, Any, bytes] | None = None
        self._changes, self._unchecked, self._is_tried = False, 0, False

    def __len__(self) -> int:
        return len(self._pickles)

    def prepare(self, place: int) -> None:
        """Opening it may import modules, which may draw from the generators."""
        if self._kept and (self._kept[0] != place or not self._is_tried):
            self.check()
        if place not in self._seconds:
            self._seconds[place], began = math.inf, perf_counter()
            self._pickles.fresh(place)
            self._seconds[place] = perf_counter() - began

    def take(self, place: int, shared: Classes) -> Any:
        if self._kept and self._kept[0] == place:
            self._unchecked += 1
            return self._kept[1]
        self._kept, began = None, perf_counter()
        policy = self._pickles.fresh(place, shared)
        seconds = self._seconds[place] = min(self._seconds[place], perf_counter() - began)
        is_keepable = not (self._changes or self._pickles.shares_classes(place, shared))
        if seconds > SLOW_SECONDS and is_keepable and (before := fingerprint(policy)):
            self._kept, self._unchecked, self._is_tried = (place, policy, before), 1, False
        return policy

    def forget(self) -> None:
        """The latest copy is known not to change, and need not be compared."""
        self._kept = None

    def check(self) -> None:
        """Raises PlayAgain if an episode may have met what another left in the kept copy."""
        if not (self._kept and self._unchecked):
            return
        episodes, self._unchecked, self._is_tried = self._unchecked, 0, True
        if fingerprint(self._kept[1]) != self._kept[2]:
            self._kept, self._changes = None, True
            if episodes > 1:
                raise PlayAgain
