"""The ask/tell interface."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.core import checks
from evalfleet.core.weights import Matrix

# Dicts with string keys and lists, nested at will, of JSON values, bytes and arrays of numbers.
State = dict[str, Any]
Fitness = NDArray[np.float64]


class Optimiser(ABC):
    """Proposes a generation, and learns from its fitness. Higher is better.

    What it proposes depends on nothing but its arguments and what it was told.
    """

    @abstractmethod
    def ask(self) -> Any:
        """The generation's candidates, in a form that passes as `weights`.

        They stay the same until `tell`.
        """

    @abstractmethod
    def tell(self, fitness: Any) -> None:
        """Take a fitness for each candidate of `ask`, in order, and go on to the next generation.

        Raises:
            InvalidJobError: There are too many or too few, or one is NaN.
        """

    @abstractmethod
    def state(self) -> State:
        """All that has changed since it was made, as plain data. Call it between generations."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Go on from the `state` of an optimiser that was made with the same arguments."""

    @property
    def centre(self) -> Matrix | None:
        """`(n,)`, the row that candidates are drawn around, if there is one."""
        return None


def checked_fitness(fitness: Any, candidates: int) -> Fitness:
    try:
        values = np.array(fitness, np.float64)
    except (TypeError, ValueError):
        raise checks.invalid("fitness", "an array of numbers", fitness) from None
    if values.shape != (candidates,):
        raise checks.invalid("fitness", f"shape ({candidates},), one a candidate", values.shape)
    if (unscored := np.flatnonzero(np.isnan(values))).size:
        raise checks.invalid(f"fitness[{unscored[0]}]", "a number", float("nan"))
    return values


def best_first(fitness: Fitness) -> NDArray[np.intp]:
    """The candidates' indices. Of two that tie, the earlier leads."""
    return np.argsort(-fitness, kind="stable")
