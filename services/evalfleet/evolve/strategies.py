"""Evolution strategies, after Salimans et al. (2017)."""

from typing import Any

import numpy as np

from evalfleet import Population, noise
from evalfleet.evolve.optimiser import (
    Fitness,
    Optimiser,
    State,
    checked_fitness,
    checked_seed,
    checked_start,
    generator,
)
from evalfleet.spec import checks, limits
from evalfleet.spec.weights import Matrix

_BETA_1, _BETA_2, _EPSILON = 0.9, 0.999, 1e-8  # Adam's usual values


class EvolutionStrategies(Optimiser):
    """Climbs a gradient that mirrored pairs estimate, by centred ranks and Adam.

    A generation is a centre and a seed for each pair, so it is small whatever the network's size.

    Args:
        population: Candidates a generation, an even number.
        sigma: The noise's deviation.
        learning_rate: About the most that a weight moves in a generation.
        weight_decay: The share of the centre that is taken off the gradient.
        initial_sigma: The deviation of the first centre, if there is no `start`. At zero, a network
            with hidden layers starts on a saddle that mirrored pairs cannot leave.
    """

    def __init__(
        self,
        num_params: int,
        *,
        seed: int = 0,
        start: Any = None,
        population: int = 128,
        sigma: float = 0.1,
        learning_rate: float = 0.03,
        weight_decay: float = 0.0,
        initial_sigma: float = 0.1,
    ) -> None:
        num_params = checks.integer("num_params", num_params, 1, limits.POLICY_PARAMETERS)
        self._seed = checked_seed(seed)
        self._population = checks.integer("population", population, 2, limits.CANDIDATES)
        if population % 2:
            raise checks.invalid("population", "an even number, for mirrored pairs", population)
        self._sigma = checks.positive("sigma", sigma, 1e6)
        self._learning_rate = checks.positive("learning_rate", learning_rate, 1e6)
        self._weight_decay = checks.number("weight_decay", weight_decay, 0, 1e6)
        spread = checks.number("initial_sigma", initial_sigma, 0, 1e6)
        self._generation = 1
        self._centre = spread * generator(self._seed, 0).standard_normal(num_params)
        if start is not None:
            self._centre = checked_start(start, num_params)
        self._first_moment, self._second_moment = np.zeros((2, num_params))

    def ask(self) -> Population:
        centre = self._centre.astype(np.float32)
        return Population.around(centre, self._sigma, self._noise_seeds(), mirrored=True)

    def tell(self, fitness: Any) -> None:
        ranks = centred_ranks(checked_fitness(fitness, self._population))
        gradient = np.zeros_like(self._centre)
        # A pair at a time: little memory, and no BLAS to choose the order of the sum.
        for seed, lead in zip(self._noise_seeds(), ranks[0::2] - ranks[1::2], strict=True):
            if lead:
                gradient += np.float32(lead) * noise(seed, len(gradient))
        gradient /= self._population * self._sigma
        self._adam_step(gradient - self._weight_decay * self._centre)
        self._generation += 1

    def favourites(self) -> dict[str, Matrix]:
        return {"centre": self._centre.astype(np.float32)}

    def state(self) -> State:
        arrays = np.stack([self._centre, self._first_moment, self._second_moment])
        return {"generation": self._generation, "centre_and_moments": arrays}

    def restore(self, state: State) -> None:
        self._generation = state["generation"]
        arrays = np.array(state["centre_and_moments"], np.float64)
        self._centre, self._first_moment, self._second_moment = arrays

    def _noise_seeds(self) -> list[int]:
        random = generator(self._seed, self._generation)
        return [int(seed) for seed in random.integers(limits.SEED, size=self._population // 2)]

    def _adam_step(self, gradient: Fitness) -> None:
        """One step of Adam."""
        self._first_moment = _BETA_1 * self._first_moment + (1 - _BETA_1) * gradient
        self._second_moment = _BETA_2 * self._second_moment + (1 - _BETA_2) * gradient**2
        first = self._first_moment / (1 - _BETA_1**self._generation)
        second = self._second_moment / (1 - _BETA_2**self._generation)
        self._centre = self._centre + self._learning_rate * first / (np.sqrt(second) + _EPSILON)


def centred_ranks(fitness: Fitness) -> Fitness:
    """From -0.5 to 0.5. Ties share the mean of their ranks, so that they pull no way."""
    _, places, counts = np.unique(fitness, return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts + 1) / 2
    return np.asarray(ranks[places] / (len(fitness) - 1) - 0.5)
