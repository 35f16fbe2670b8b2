"""A genetic algorithm whose genomes are chains of seeds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet import Population
from evalfleet.evolve.optimiser import (
    Optimiser,
    State,
    best_first,
    checked_fitness,
    checked_seed,
    checked_start,
    generator,
)
from evalfleet.populations.population import of_row
from evalfleet.spec import checks, limits
from evalfleet.spec.weights import Matrix

UNNAMED = ""  # the name of a population that is the only one
# The chains of P agents hold about 2 P ln(generations) mutations, and a job carries only so many.
MOST_AGENTS = limits.MUTATIONS // 20


class TruncationGA(Optimiser):
    """Every agent mutates in every generation. The better half overwrites the worse.

    Args:
        num_params: The length of a row. A dict of them makes a population for each name, each
            selected apart. `ask` then gives a dict, and `tell` takes their fitness end to end.
        start: The row that all begin at. The default is zeros.
        population: The agents in each, an even number.
        sigma: The deviation of a mutation.

    Attributes:
        parents: For each agent of `ask`, end to end, its parent's index in the last generation.
    """

    def __init__(
        self,
        num_params: int | Mapping[str, int],
        *,
        seed: int = 0,
        start: Any = None,
        population: int = 128,
        sigma: float = 0.1,
    ) -> None:
        sizes = dict(num_params) if isinstance(num_params, Mapping) else {UNNAMED: num_params}
        checks.integer("num_params (their number)", len(sizes), 1, limits.AGENTS)
        self._seed, self._sigma = checked_seed(seed), checks.positive("sigma", sigma, 1e6)
        self._size = checks.integer("population", population, 2, MOST_AGENTS)
        if self._size % 2:
            raise checks.invalid("population", "an even number", population)
        self._selected = {name: Population.zeros(self._size, n) for name, n in sizes.items()}
        for name, size in sizes.items() if start is not None else ():
            origin = checked_start(start, size).astype(np.float32)
            self._selected[name] = of_row(origin[None])[[0] * self._size]
        self._generation = 1
        self._best = np.empty((len(sizes), 0), np.intp)
        self.parents: NDArray[np.intp] = np.arange(len(sizes) * self._size)

    def ask(self) -> Population | dict[str, Population]:
        mutants = self._mutants()
        return mutants.get(UNNAMED, mutants)

    def tell(self, fitness: Any) -> None:
        half, mutants = self._size // 2, self._mutants()
        each = checked_fitness(fitness, len(self.parents)).reshape(len(mutants), self._size)
        ranked = np.array([best_first(own) for own in each])
        parents = np.empty_like(ranked)
        np.put_along_axis(parents, ranked, np.tile(ranked[:, :half], 2), axis=1)
        self._selected = {name: mutants[name][parents[k]] for k, name in enumerate(mutants)}
        self.parents = (parents + self._size * np.arange(len(mutants))[:, None]).ravel()
        self._best = ranked[:, :half]
        self._generation += 1

    def survivors(self) -> dict[str, Matrix]:
        """The rows of each population's top half in the last generation, best first."""
        halves = zip(self._selected.items(), self._best, strict=True)
        return {name: agents[best].weights() for (name, agents), best in halves}

    def favourites(self) -> dict[str, Matrix]:
        return {
            f"{name} survivor {rank}".strip(): row
            for name, rows in self.survivors().items()
            for rank, row in enumerate(rows, 1)
        }

    def state(self) -> State:
        return {
            "generation": self._generation,
            "selected": [agents.to_arrays() for agents in self._selected.values()],
            "best": self._best.copy(),
            "parents": self.parents.copy(),
        }

    def restore(self, state: State) -> None:
        populations = map(Population.from_arrays, state["selected"])
        self._selected = dict(zip(self._selected, populations, strict=True))
        self._generation = state["generation"]
        self._best, self.parents = np.array(state["best"]), np.array(state["parents"])

    def _mutants(self) -> dict[str, Population]:
        random = generator(self._seed, self._generation)
        return {
            name: agents.mutated(random.integers(2**32, size=self._size), self._sigma)
            for name, agents in self._selected.items()
        }
