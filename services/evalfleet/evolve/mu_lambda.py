"""The μ+λ evolution strategy, with mutations that adapt themselves."""

from typing import Any

import numpy as np

from evalfleet.evolve.optimiser import (
    Optimiser,
    State,
    best_first,
    checked_fitness,
    checked_seed,
    checked_start,
    generator,
)
from evalfleet.spec import checks, limits
from evalfleet.spec.weights import Matrix

_SHARED_RANGE, _PER_GENE_RANGE = (-5, 3), (-6, 0)  # of the genes that set the mutations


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
        initial_range: The first parents' genes are uniform within plus and minus this. With
            `start`, the first parent is that row, and the others lie so far around it. Mutations
            then begin at that deviation too, but at no less than 1/32, or 1/64 with `per_gene`.
        extra_parents: So many random parents are twice as likely to breed.
        per_gene: In place of the two genes, each gene has one of its own. Both then always mutate,
            by a deviation of 2 to the power of that one.
    """

    def __init__(
        self,
        num_params: int,
        *,
        seed: int = 0,
        start: Any = None,
        parents: int = 16,
        children: int = 64,
        mutation: float = 0.8,
        tournament: int = 0,
        initial_range: float = 1.0,
        extra_parents: int = 0,
        per_gene: bool = False,
    ) -> None:
        origin = checked_start(start, num_params)
        self._size, self._per_gene = len(origin), checks.flag("per_gene", per_gene)
        self._seed = checked_seed(seed)
        self._mutation = checks.number("mutation", mutation, 0, 1)
        parents = checks.integer("parents", parents, 1, limits.CANDIDATES - 1)
        if parents == 1 and mutation < 1:
            raise checks.invalid("parents", "at least 2, unless every child is a mutant", parents)
        self._children = checks.integer("children", children, 1, limits.CANDIDATES - parents)
        self._tournament = checks.integer("tournament", tournament, 0, parents + children)
        reach = checks.number("initial_range", initial_range, 0, 1e6)
        self._extra = checks.integer("extra_parents", extra_parents, 0, parents)
        shape = parents, self._size + (self._size if per_gene else 2)
        genomes = generator(self._seed, 0).uniform(-reach, reach, shape)
        if start is not None:
            genomes[0, : self._size] = 0
            genomes[:, : self._size] += origin
            # A deviation of about 1 would undo the training at once.
            deviations = slice(self._size if per_gene else -1, None)
            genomes[:, deviations] = np.log2(max(reach, 2.0 ** _PER_GENE_RANGE[0]))
        self._parents = self._clipped(genomes)
        self._generation = 1
        self._bred: tuple[Matrix, np.random.Generator] | None = None

    def ask(self) -> Matrix:
        return self._breed()[0][:, : self._size].copy()

    def tell(self, fitness: Any) -> None:
        genomes, random = self._breed()
        ranked = genomes[best_first(checked_fitness(fitness, len(genomes)))]
        if self._tournament:
            entrants = random.integers(len(ranked), size=(len(self._parents), self._tournament))
            ranked = ranked[np.sort(entrants.min(axis=1))]
        self._parents, self._bred = ranked[: len(self._parents)], None
        self._generation += 1

    def favourites(self) -> dict[str, Matrix]:
        rows = self._parents[:, : self._size]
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
            pool = self._parents
            if self._extra:
                pool = np.vstack([pool, random.choice(pool, self._extra, replace=False)])
            children = [
                (self._mutant if random.random() < self._mutation else _cross)(pool, random)
                for _ in range(self._children)
            ]
            self._bred = self._clipped(np.vstack([self._parents, *children])), random
        return self._bred

    def _mutant(self, pool: Matrix, random: np.random.Generator) -> Matrix:
        child: Matrix = pool[random.integers(len(pool))].copy()
        if self._per_gene:
            child += random.normal(0, np.tile(2 ** child[self._size :], 2))
            return child
        probability, deviation = 2 ** (float(child[-2]) - 3), 2 ** float(child[-1])
        changed = random.random(len(child)) < probability
        child[changed] += random.normal(0, deviation, changed.sum())
        return child

    def _clipped(self, genomes: Any) -> Matrix:
        own = genomes[:, self._size :]
        np.clip(own, *(_PER_GENE_RANGE if self._per_gene else _SHARED_RANGE), out=own)
        return np.asarray(genomes, np.float32)


def _cross(pool: Matrix, random: np.random.Generator) -> Matrix:
    first, second = random.choice(len(pool), 2, replace=False)
    child: Matrix = pool[first].copy()
    if random.random() < 0.5:
        start, stop = random.integers(1, len(child)), len(child)
    else:
        start, stop = np.sort(1 + random.choice(len(child), 2, replace=False))
    child[start:stop] = pool[second, start:stop]
    return child
