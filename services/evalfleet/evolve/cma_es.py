"""CMA-ES, from the `cma` package."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from threadpoolctl import ThreadpoolController

from evalfleet.evolve import attributes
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

MOST_PARAMS = 10_000  # The covariance matrix and its axes then take 1.6 GB.


class CMAES(Optimiser):
    """Adapts a Gaussian's mean, size and covariance. The mean starts at `start`, or zero.

    Args:
        population: Candidates a generation.
        sigma: The first generation's deviation.
        parents: How many of the best make the next mean. The default is half.
    """

    _separable: ClassVar[bool] = False
    # All that the strategy's next generation depends on, with the options below.
    _saved: ClassVar[tuple[str, ...]] = (
        *("countiter", "mean", "sigma", "pc", "adapt_sigma.ps"),
        *("sm.C", "sm.B", "sm.D", "sm.count_tell", "sm.last_update"),
    )

    def __init__(
        self,
        num_params: int,
        *,
        seed: int = 0,
        start: Any = None,
        population: int = 64,
        sigma: float = 1.0,
        parents: int | None = None,
    ) -> None:
        size = num_params if self._separable else check_covariance(num_params)
        self._start, self._seed = checked_start(start, size), checked_seed(seed)
        self._population = checks.integer("population", population, 3, limits.CANDIDATES)
        self._sigma = checks.positive("sigma", sigma, 1e6)
        self._parents = checks.integer(
            "parents", population // 2 if parents is None else parents, 1, population
        )
        self._asked: list[Any] = []

    def ask(self) -> Matrix:
        if not self._asked:
            self._random = generator(self._seed, self._strategy.countiter)
            with self._one_thread():
                self._asked = self._strategy.ask()
        return np.array(self._asked, np.float32)

    def tell(self, fitness: Any) -> None:
        # Only the order matters to it, and ranks are always finite.
        ranks = np.argsort(best_first(checked_fitness(fitness, self._population)))
        if not self._asked:
            self.ask()
        with self._one_thread():
            self._strategy.tell(self._asked, ranks.tolist())
        self._asked = []

    def favourites(self) -> dict[str, Matrix]:
        return {"centre": np.array(self._strategy.mean, np.float32)}

    def state(self) -> State:
        saved = attributes.read(self._strategy, self._saved)
        return saved | {"weights": np.array(self._strategy.sp.weights)}

    def restore(self, state: State) -> None:
        vars(self).pop("_strategy", None)
        strategy, self._asked = self._strategy, []
        attributes.write(strategy, self._saved, state, order="F")  # As `cma` leaves its axes
        strategy.sp.weights[:] = np.asarray(state["weights"]).tolist()
        if not self._separable:
            strategy._updateBDfromSM()

    @cached_property
    def _strategy(self) -> Any:
        import cma  # It takes a second or two.

        options = {
            "popsize": self._population,
            "CMA_mu": self._parents,
            "randn": lambda *shape: self._random.standard_normal(shape),
            "seed": np.nan,  # leaves NumPy's global generator alone
            "verbose": -10,  # no output, no log files and no file of signals
            # These keep it to the textbook method, whose state is `_saved`.
            "AdaptSigma": cma.sigma_adaptation.CMAAdaptSigmaCSA,
            "CMA_mirrors": 0,
            "CMA_diagonal": self._separable or 0,
            "conditioncov_alleviate": False,
        }
        strategy = cma.CMAEvolutionStrategy(self._start, self._sigma, options)
        # What its first generation would set up, which a restored one never runs.
        strategy.adapt_sigma.initialize(strategy)
        strategy.timer = cma.utilities.utils.ElapsedWCTime()
        strategy.mean_old = strategy.mean
        return strategy

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController()

    def _one_thread(self) -> Any:
        """BLAS rounds otherwise with more, and its idle threads spin on the workers' cores."""
        return self._libraries.limit(limits=1, user_api="blas")


class SeparableCMAES(CMAES):
    """CMA-ES that adapts only each weight's own deviation, so that it suits large networks."""

    _separable = True
    _saved = (
        *("countiter", "mean", "sigma", "pc", "pc2", "adapt_sigma.ps"),
        *("sigma_vec.scaling", "sigma_vec.is_identity"),
    )


def check_covariance(num_params: int) -> int:
    if checks.integer("num_params", num_params, 1, limits.POLICY_PARAMETERS) > MOST_PARAMS:
        expected = f"at most {MOST_PARAMS:,} parameters for CMA-ES (sep-cma-es takes more)"
        raise checks.invalid("policy", expected, num_params)
    return num_params
