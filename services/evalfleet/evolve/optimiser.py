"""The ask/tell interface."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec import checks, limits
from evalfleet.spec.weights import Matrix, as_matrix

# Dicts with string keys and lists, nested at will, of JSON values, bytes and arrays of numbers.
State = dict[str, Any]
Fitness = NDArray[np.float64]


class Optimiser(ABC):
    """Proposes a generation, and learns from its fitness. Higher is better.

    What it proposes depends on nothing but its arguments and what it was told. The built-in ones
    take `start`, a row of weights to begin at.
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

    def favourites(self) -> dict[str, Matrix]:
        """The `(n,)` rows that it holds to be best now, by name."""
        return {}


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


def checked_seed(seed: object) -> int:
    return checks.integer("seed", seed, 0, limits.SEED)


def checked_start(start: Any, num_params: int) -> NDArray[np.float64]:
    """The `(n,)` row that a search begins at. With none it is zeros."""
    size = checks.integer("num_params", num_params, 1, limits.POLICY_PARAMETERS)
    if start is None:
        return np.zeros(size)
    if (rows := as_matrix(start)).shape != (1, size):
        raise checks.invalid("start", f"the policy's {size:,} weights", np.shape(start))
    return np.array(rows[0], np.float64)


def generator(seed: int, generation: int) -> np.random.Generator:
    """Each generation has its own, so there is no generator's state to save."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[generation]))
