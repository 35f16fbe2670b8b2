"""The usual ways to score a generation: the same number of episodes for all, or a race."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from evalfleet import Fleet, Moments, Normalized
from evalfleet.evolve.optimiser import State
from evalfleet.evolve.scoring import Contender, Scores, Scoring
from evalfleet.spec import checks, limits
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import Matrix


class Episodes(Scoring):
    """A candidate's fitness is its mean return.

    Args:
        episodes: For each candidate. Each generation has new seeds.
        independent_seeds: Whether each candidate has seeds of its own.
        max_steps_penalty: Added to the return of an episode that the option `max_steps` cuts.
        normalize_observations: Whether the policy sees observations scaled by the mean and the
            variance of all earlier generations'. They are frozen during a generation.
    """

    def __init__(
        self,
        fleet: Fleet,
        env: str,
        policy: Policy,
        options: Mapping[str, Any],
        *,
        episodes: int = 1,
        independent_seeds: bool = False,
        max_steps_penalty: float = 0.0,
        normalize_observations: bool = False,
    ) -> None:
        super().__init__(fleet, env, policy, options)
        self._job: dict[str, Any] = self.options | {
            "episodes": checks.integer("episodes", episodes, 1, limits.EPISODES),
            "independent_seeds": checks.flag("independent_seeds", independent_seeds),
        }
        if checks.flag("normalize_observations", normalize_observations):
            self._job["moments"] = True
        self._penalty = checks.number("max_steps_penalty", max_steps_penalty, -1e300, 1e300)
        if self._penalty and not options.get("max_steps"):
            raise checks.invalid("max_steps_penalty", "0, with no max_steps", max_steps_penalty)
        self._bare_policy = policy
        self._seen: Moments | None = None

    def score(self, candidates: Any, seed: int) -> Scores:
        policy = self.policy
        result = self.fleet.evaluate(self.env, policy, candidates, seed=seed, **self._job)
        fitness = result.fitness
        if self._penalty:
            cut = result.truncated & (result.lengths == self.options["max_steps"])
            fitness = fitness + self._penalty * cut.mean(axis=1) * result.ok
        if "moments" in self._job and result.moments and result.moments.count:
            self._normalize_by(self._seen + result.moments if self._seen else result.moments)
        return Scores(
            fitness,
            int(result.lengths.sum()),
            lambda index: Contender(policy, _row(candidates, index)),
            eligible=result.ok,
            fallback=result.fallback,
        )

    def state(self) -> State:
        if not (seen := self._seen):
            return {}
        return {"count": int(seen.count), "mean": seen.mean, "variance": seen.variance}

    def restore(self, state: State) -> None:
        if state:
            self._normalize_by(Moments(**state))

    def _normalize_by(self, seen: Moments) -> None:
        self._seen, self.policy = seen, Normalized(self._bare_policy, seen.mean, seen.variance)


class Racing(Scoring):
    """Stops spending episodes on candidates that are clearly not among the best.

    Args:
        best: How many the race looks for: the number that the optimiser keeps.
        episodes: The most for a candidate.
    """

    def __init__(
        self,
        fleet: Fleet,
        env: str,
        policy: Policy,
        options: Mapping[str, Any],
        *,
        best: int,
        episodes: int,
    ) -> None:
        super().__init__(fleet, env, policy, options)
        self._best = checks.integer("best", best, 1, limits.CANDIDATES)
        self._episodes = checks.integer("episodes", episodes, 2, limits.EPISODES)

    def score(self, candidates: Any, seed: int) -> Scores:
        race = self.fleet.race(
            self.env,
            self.policy,
            candidates,
            best=self._best,
            episodes=self._episodes,
            seed=seed,
            **self.options,
        )
        won = np.isin(np.arange(len(race.fitness)), race.best)
        # Means over different seeds do not compare, so whoever lasted longer ranks higher.
        worst_first = np.lexsort([race.fitness, race.episodes, won])
        return Scores(
            race.fitness,
            int(race.lengths.sum()),
            lambda index: Contender(self.policy, _row(candidates, index)),
            merit=np.argsort(worst_first).astype(np.float64),
            eligible=won & race.ok,
            fallback=race.fallback,
        )


def _row(candidates: Any, index: int) -> Matrix:
    return np.array(candidates[[index]], np.float32).reshape(-1)
