"""A run in memory, a generation at a time."""

import time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalfleet.evolve.diversity import QualityDiversity
from evalfleet.evolve.hall_of_fame import HallOfFame
from evalfleet.evolve.optimiser import Optimiser, State, best_first, checked_seed
from evalfleet.evolve.scoring import Contender, Scoring
from evalfleet.spec import checks

MOST_GENERATIONS = 2**32 - 1
MOST_MEMBERS = 1_000
_LARGE_PRIME = 2**61 - 1  # keeps job seeds in range, and apart for different runs


class Generation(NamedTuple):
    """A line of the log. Generations count from 1, and `steps` and `seconds` are this one's."""

    generation: int
    best: float
    mean: float
    steps: int
    total_steps: int
    seconds: float


class Finalist(NamedTuple):
    """One that took the final test. `fitness` is the mean of `returns`: NaN if one failed."""

    name: str
    fitness: float
    returns: NDArray[np.float64]
    contender: Contender


class Evolution:
    """Joins an optimiser to a way of scoring, and keeps the hall of fame.

    Args:
        seed: Chooses the episodes' seeds.
        hall_of_fame: How many the hall holds.

    Attributes:
        fallback: Why a faster engine did not apply to the last generation, as in `Result`.
        rivals: Further entrants of the final test, by name.
        seconds: The time that all generations took.
    """

    def __init__(
        self, optimiser: Optimiser, scoring: Scoring, *, seed: int = 0, hall_of_fame: int = 5
    ) -> None:
        self.optimiser, self.scoring, self._seed = optimiser, scoring, checked_seed(seed)
        self.hall_of_fame = HallOfFame(
            checks.integer("hall_of_fame", hall_of_fame, 1, MOST_MEMBERS)
        )
        self.generation = self.total_steps = 0
        self.seconds, self.rivals = 0.0, dict[str, Contender]()
        self.fallback: str | None = None

    @property
    def hall(self) -> HallOfFame:
        """Another name for `hall_of_fame`."""
        return self.hall_of_fame

    @property
    def test_seed(self) -> int:
        """The `seed` option of the final test."""
        return self._job_seed(0)

    def step(self) -> Generation:
        """Run the next generation."""
        began, number = time.perf_counter(), self.generation + 1
        scores = self.scoring.score(self.optimiser.ask(), self._job_seed(number))
        self.hall_of_fame.consider(scores, number)
        if isinstance(self.optimiser, QualityDiversity):
            self.optimiser.tell(scores.fitness, scores.measures)
        else:
            self.optimiser.tell(scores.fitness if scores.merit is None else scores.merit)
        self.generation, self.total_steps = number, self.total_steps + scores.steps
        self.fallback, eligible = scores.fallback, scores.eligible
        ranked = (
            scores.fitness if eligible is None or not eligible.any() else scores.fitness[eligible]
        )
        best, mean = float(ranked.max()), float(scores.fitness.mean())
        seconds = time.perf_counter() - began
        self.seconds += seconds
        return Generation(number, best, mean, scores.steps, self.total_steps, seconds)

    def test(self, episodes: int = 100) -> list[Finalist]:
        """The hall and the scoring's finalists, on seeds that no generation met. Best first."""
        entrants = self.scoring.finalists(self.optimiser) | self.rivals
        entrants |= {member.name: member.contender for member in self.hall_of_fame.members}
        returns = self.scoring.test(list(entrants.values()), episodes, self.test_seed)
        finalists = [
            Finalist(name, float(np.cumsum(own)[-1] / len(own)), own, contender)
            for (name, contender), own in zip(entrants.items(), returns, strict=True)
        ]
        return [finalists[i] for i in best_first(np.array([f.fitness for f in finalists]))]

    def state(self) -> State:
        """All but the hall's members, which are models."""
        return {
            "generation": self.generation,
            "total_steps": self.total_steps,
            "seconds": self.seconds,
            "optimiser": self.optimiser.state(),
            "scoring": self.scoring.state(),
        }

    def restore(self, state: State) -> None:
        self.generation, self.total_steps = state["generation"], state["total_steps"]
        self.seconds = state.get("seconds", 0.0)
        self.optimiser.restore(state["optimiser"])
        self.scoring.restore(state["scoring"])

    def _job_seed(self, generation: int) -> int:
        """Neighbouring job seeds share no episode's seed until they have used 800 million."""
        return (self._seed << 32) % _LARGE_PRIME + generation
