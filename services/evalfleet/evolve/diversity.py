"""Quality diversity, from pyribs: the fittest candidate for each cell of a grid of behaviours."""

import importlib.util
import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalfleet.evolve import attributes
from evalfleet.evolve.optimiser import (
    Fitness,
    Optimiser,
    State,
    best_first,
    checked_fitness,
    checked_seed,
    checked_start,
)
from evalfleet.spec import checks
from evalfleet.spec.errors import InvalidJobError, how_to_install
from evalfleet.spec.weights import Matrix

MOST_CELLS, _MOST_AXES, _FAVOURITES = 1_000_000, 8, 5


class Elites(NamedTuple):
    """The fittest candidate of each filled cell. `cells` has its place along each axis."""

    weights: Matrix
    fitness: Fitness
    measures: NDArray[np.float64]
    cells: NDArray[np.int32]


class QualityDiversity(Optimiser):
    """Its `tell` also takes each candidate's *measures*: a number for each axis of the grid."""

    _saved: ClassVar[tuple[str, ...]]  # of an emitter, besides its generator
    _generator: ClassVar[str]

    def __init__(
        self,
        num_params: int,
        cells: Sequence[int],
        ranges: Sequence[Sequence[float]],
        seed: int,
        start: Any,
        sigma: float,
    ) -> None:
        if importlib.util.find_spec("ribs") is None:
            raise InvalidJobError(f"quality diversity needs the 'qd' extra. {how_to_install('qd')}")
        self._start, self._seed = checked_start(start, num_params), checked_seed(seed)
        self._sigma = checks.positive("sigma", sigma, 1e6)
        self.cells = checks.integers("cells", cells, 1, MOST_CELLS, most=_MOST_AXES)
        if not self.cells or math.prod(self.cells) > MOST_CELLS:
            raise checks.invalid("cells", f"a count for each axis, {MOST_CELLS:,} in all", cells)
        if not isinstance(ranges, list | tuple) or len(ranges) != len(self.cells):
            raise checks.invalid("ranges", f"{len(self.cells)} pairs, one for each axis", ranges)
        self.ranges = [_checked_range(f"ranges[{k}]", pair) for k, pair in enumerate(ranges)]
        self._asked: Any = None

    def ask(self) -> Matrix:
        if self._asked is None:
            self._asked = self._scheduler.ask()
        return np.array(self._asked, np.float32)

    def tell(self, fitness: Any, measures: Any = None) -> None:
        """A candidate that failed has NaN for its measures, and takes no cell."""
        fitness = checked_fitness(fitness, len(self.ask()))
        measures = np.array(measures, np.float64)
        if measures.shape != (shape := (len(fitness), len(self.cells))):
            expected = f"shape {shape}: a value of the behaviour for each axis of `cells`"
            raise checks.invalid("measures", expected, measures.shape)
        if not (ok := np.isfinite(measures).all(axis=1) & np.isfinite(fitness)).any():
            raise InvalidJobError("measures: expected some, but every candidate failed")
        # pyribs takes only finite numbers, so those that failed lose to the worst in its cell.
        worst = np.flatnonzero(ok)[fitness[ok].argmin()]
        fitness[~ok], measures[~ok] = np.nextafter(fitness[worst], -np.inf), measures[worst]
        self._scheduler.tell(fitness, measures)
        self._asked = None

    def elites(self) -> Elites:
        """Best first."""
        archive = self._scheduler.result_archive
        data = archive.data()
        own = {name: data[name][best_first(data["objective"])] for name in data}
        cells = archive.int_to_grid_index(own["index"])
        return Elites(own["solution"].astype(np.float32), own["objective"], own["measures"], cells)

    def favourites(self) -> dict[str, Matrix]:
        best = self.elites().weights[:_FAVOURITES]
        return {f"elite {rank}": row for rank, row in enumerate(best, 1)}

    def state(self) -> State:
        return {
            "archives": [archive.data() for archive in self._archives()],
            "emitters": [attributes.read(one, self._saved) for one in self._scheduler.emitters],
            "generators": [random.bit_generator.state for random in self._generators()],
        }

    def restore(self, state: State) -> None:
        vars(self).pop("_scheduler", None)
        self._asked = None
        for archive, data in zip(self._archives(), state["archives"], strict=True):
            # One by one, since the order in which cells were filled decides which are drawn.
            for elite in zip(data["solution"], data["objective"], data["measures"], strict=True):
                archive.add_single(*elite)
            archive._store._fields["threshold"][data["index"]] = data["threshold"]
        for emitter, saved in zip(self._scheduler.emitters, state["emitters"], strict=True):
            attributes.write(emitter, self._saved, saved)
        for random, saved in zip(self._generators(), state["generators"], strict=True):
            random.bit_generator.state = saved

    @cached_property
    def _scheduler(self) -> Any:
        return self._build()  # pyribs takes seconds to import.

    @abstractmethod
    def _build(self) -> Any: ...

    def _grid(self, **arguments: Any) -> Any:
        from ribs.archives import GridArchive

        return GridArchive(
            solution_dim=len(self._start),
            dims=self.cells,
            ranges=self.ranges,
            seed=self._seeds(1)[0],
            **arguments,
        )

    def _seeds(self, count: int) -> list[int]:
        """The first is the archive's."""
        return list(np.random.SeedSequence(self._seed).generate_state(count).tolist())

    def _archives(self) -> list[Any]:
        first, result = self._scheduler.archive, self._scheduler.result_archive
        return [first] if first is result else [first, result]

    def _generators(self) -> list[np.random.Generator]:
        of_emitters = map(attrgetter(self._generator), self._scheduler.emitters)
        return [self._scheduler.archive._rng, *of_emitters]


def _checked_range(field: str, pair: Any) -> tuple[float, float]:
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise checks.invalid(field, "a least and a greatest value", pair)
    low = checks.number(field, pair[0], -1e300, 1e300)
    return low, checks.number(field, pair[1], math.nextafter(low, math.inf), 1e300)
