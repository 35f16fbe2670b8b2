"""The μ+λ evolution strategy, with mutations that adapt themselves."""

from typing import Any

import numpy as np

from evalfleet.evolve.optimiser import (
    Optimiser,
    State,
    best_first,
    checked_fitness,
    checked_seed,
    generator,
)
from evalfleet.spec import checks, limits
from evalfleet.spec.weights import Matrix

_STRATEGY_GENES, _STRATEGY_RANGE = 2, (-5, 3)


class MuPlusLambda(Optimiser):
    """Scores the parents again beside their children, and picks the next parents from both.

    A genome is a row and two more genes, which set its mutations: each gene changes with the
    probability `2 ** (second last - 3)`, by a deviation of `2 ** last`. `ask` gives the parents'
    rows and then the children's, without those two.

    Args:
        parents: μ.
        children: λ.
        mutation: The probability that a child is a mutant. Otherwise it is a one-point or a
            two-point cross of two parents.
        tournament: Each parent is the best of this many, drawn at random. 0 keeps the best μ.
        initial_range: The first parents' genes are uniform within plus and minus this.
    """

    def __init__(
        self,
        num_params: int,
        *,
        seed: int = 0,
        parents: int = 16,
        children: int = 64,
        mutation: float = 0.8,
        tournament: int = 0,
        initial_range: float = 1.0,
    ) -> None:
        num_params = checks.integer("num_params", num_params, 1, limits.POLICY_PARAMETERS)
        self._seed = checked_seed(seed)
        self._mutation = checks.number("mutation", mutation, 0, 1)
        parents = checks.integer("parents", parents, 1, limits.CANDIDATES - 1)
        if parents == 1 and mutation < 1:
            raise checks.invalid("parents", "at least 2, unless every child is a mutant", parents)
        self._children = checks.integer("children", children, 1, limits.CANDIDATES - parents)
        self._tournament = checks.integer("tournament", tournament, 0, parents + children)
        reach = checks.number("initial_range", initial_range, 0, 1e6)
        shape = parents, num_params + _STRATEGY_GENES
        self._parents = _clipped(generator(self._seed, 0).uniform(-reach, reach, shape))
        self._generation = 1
        self._bred: tuple[Matrix, np.random.Generator] | None = None

    def ask(self) -> Matrix:
        return self._breed()[0][:, :-_STRATEGY_GENES].copy()

    def tell(self, fitness: Any) -> None:
        genomes, random = self._breed()
        ranked = genomes[best_first(checked_fitness(fitness, len(genomes)))]
        if self._tournament:
            entrants = random.integers(len(ranked), size=(len(self._parents), self._tournament))
            ranked = ranked[np.sort(entrants.min(axis=1))]
        self._parents, self._bred = ranked[: len(self._parents)], None
        self._generation += 1

    def favourites(self) -> dict[str, Matrix]:
        rows = self._parents[:, :-_STRATEGY_GENES]
        return {f"parent {rank}": row.copy() for rank, row in enumerate(rows, 1)}

    def state(self) -> State:
        return {"generation": self._generation, "parents": self._parents.copy()}

    def restore(self, state: State) -> None:
        self._generation, self._bred = state["generation"], None
        self._parents = np.array(state["parents"], np.float32)

    def _breed(self) -> tuple[Matrix, np.random.Generator]:
        """The generation's genomes, and its generator for the selection to go on with."""
        if self._bred is None:
            random = generator(self._seed, self._generation)
            children = [
                self._mutant(random) if random.random() < self._mutation else self._cross(random)
                for _ in range(self._children)
            ]
            self._bred = _clipped(np.vstack([self._parents, *children])), random
        return self._bred

    def _mutant(self, random: np.random.Generator) -> Matrix:
        child: Matrix = self._parents[random.integers(len(self._parents))].copy()
        probability, deviation = 2 ** (float(child[-2]) - 3), 2 ** float(child[-1])
        changed = random.random(len(child)) < probability
        child[changed] += random.normal(0, deviation, changed.sum())
        return child

    def _cross(self, random: np.random.Generator) -> Matrix:
        first, second = random.choice(len(self._parents), 2, replace=False)
        child: Matrix = self._parents[first].copy()
        if random.random() < 0.5:
            start, stop = random.integers(1, len(child)), len(child)
        else:
            start, stop = np.sort(1 + random.choice(len(child), 2, replace=False))
        child[start:stop] = self._parents[second, start:stop]
        return child


def _clipped(genomes: Any) -> Matrix:
    genomes[:, -_STRATEGY_GENES:] = np.clip(genomes[:, -_STRATEGY_GENES:], *_STRATEGY_RANGE)
    return np.asarray(genomes, np.float32)
