"""MAP-Elites and CMA-MAE, from pyribs."""

from collections.abc import Sequence
from typing import Any

from evalfleet.evolve.cma_es import check_covariance
from evalfleet.evolve.diversity import QualityDiversity
from evalfleet.evolve.optimiser import checked_fitness
from evalfleet.spec import checks, limits


class MapElites(QualityDiversity):
    """MAP-Elites: each candidate is a random elite, plus Gaussian noise.

    Args:
        cells: How many the grid has along each axis.
        ranges: The least and the greatest measure of each axis. Those beyond count as these.
        population: Candidates a generation.
        sigma: The noise's deviation.
    """

    _saved, _generator = (), "_rng"

    def __init__(
        self,
        num_params: int,
        *,
        cells: Sequence[int],
        ranges: Sequence[Sequence[float]],
        seed: int = 0,
        start: Any = None,
        population: int = 128,
        sigma: float = 0.5,
    ) -> None:
        super().__init__(num_params, cells, ranges, seed, start, sigma)
        self._population = checks.integer("population", population, 1, limits.CANDIDATES)

    def _build(self) -> Any:
        from ribs.emitters import GaussianEmitter
        from ribs.schedulers import Scheduler

        archive, seed = self._grid(), self._seeds(2)[1]
        emitter = GaussianEmitter(
            archive, sigma=self._sigma, x0=self._start, batch_size=self._population, seed=seed
        )
        return Scheduler(archive, [emitter])


class CMAMAE(QualityDiversity):
    """CMA-MAE: several CMA-ES, each of which seeks what most improves its cell.

    `cells`, `ranges` and `population` are as for `MapElites`.

    Args:
        min_fitness: The fitness that a candidate must pass to improve an empty cell.
        sigma: The first deviation of each CMA-ES.
        emitters: How many of them share the population.
        learning_rate: How fast a cell's bar rises toward the fitness that it has met. Near 0 the
            search is for fitness, and near 1 it is for new cells.
    """

    _generator = "_opt._rng"
    _saved = (
        *(f"_opt.{name}" for name in ("current_eval", "sigma", "mean", "pc", "ps")),
        *(f"_opt.cov.{name}" for name in ("cov", "eigenbasis", "eigenvalues", "invsqrt")),
        *("_opt.cov.condition_number", "_opt.cov.updated_eval", "_itrs", "_restarts"),
    )

    def __init__(
        self,
        num_params: int,
        *,
        cells: Sequence[int],
        ranges: Sequence[Sequence[float]],
        min_fitness: float,
        seed: int = 0,
        start: Any = None,
        population: int = 128,
        sigma: float = 0.5,
        emitters: int = 4,
        learning_rate: float = 0.01,
    ) -> None:
        super().__init__(check_covariance(num_params), cells, ranges, seed, start, sigma)
        self._emitters = checks.integer("emitters", emitters, 1, 1000)
        size = checks.integer("population", population, 2 * self._emitters, limits.CANDIDATES)
        self._each, left_over = divmod(size, self._emitters)
        if left_over:
            raise checks.invalid("population", f"a multiple of the {emitters} emitters", population)
        self._least = checks.number("min_fitness", min_fitness, -1e300, 1e300)
        self._learning_rate = checks.number("learning_rate", learning_rate, 0, 1)

    def tell(self, fitness: Any, measures: Any = None) -> None:
        best = checked_fitness(fitness, len(self.ask())).max()
        if self._scheduler.archive.empty and best <= self._least:
            expected = f"less than the first generation's best fitness, {best:g}"
            raise checks.invalid("min_fitness", expected, self._least)
        super().tell(fitness, measures)

    def _build(self) -> Any:
        from ribs.emitters import EvolutionStrategyEmitter
        from ribs.schedulers import Scheduler

        archive = self._grid(learning_rate=self._learning_rate, threshold_min=self._least)
        emitters = [
            EvolutionStrategyEmitter(
                archive,
                x0=self._start,
                sigma0=self._sigma,
                ranker="imp",
                selection_rule="mu",
                restart_rule="basic",
                batch_size=self._each,
                seed=seed,
            )
            for seed in self._seeds(1 + self._emitters)[1:]
        ]
        return Scheduler(archive, emitters, result_archive=self._grid())
