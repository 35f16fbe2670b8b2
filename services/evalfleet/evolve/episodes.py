"""The usual ways to score a generation: the same number of episodes for all, or a race."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from evalfleet import Behaviour, Fleet, Moments, Normalized, Result
from evalfleet.client.request import Env
from evalfleet.evolve.novelty import Archive, Novelty, Series, dense_ranks
from evalfleet.evolve.optimiser import Fitness, State
from evalfleet.evolve.scoring import Contender, Scores, Scoring
from evalfleet.policies.wrappers import find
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
        behaviour: What to record of each episode, for novelty or for a grid of elites.
        novelty: Also selects for novel behaviour in a candidate's last episode. By default that
            is its last observation.
        efficiency_weight: Also selects for few steps. With this or `novelty`, the optimiser is
            told the rank of fitness plus each other rank times its weight.
    """

    def __init__(
        self,
        fleet: Fleet,
        env: Env,
        policy: Policy,
        options: Mapping[str, Any],
        *,
        episodes: int = 1,
        independent_seeds: bool = False,
        max_steps_penalty: float = 0.0,
        normalize_observations: bool = False,
        behaviour: Behaviour | None = None,
        novelty: Novelty | None = None,
        efficiency_weight: float = 0.0,
    ) -> None:
        super().__init__(fleet, env, policy, options)
        self._job: dict[str, Any] = self.options | {
            "episodes": checks.integer("episodes", episodes, 1, limits.EPISODES),
            "independent_seeds": checks.flag("independent_seeds", independent_seeds),
        }
        if checks.flag("normalize_observations", normalize_observations):
            self._job["moments"] = True
            if find(policy, Normalized):
                raise checks.invalid("normalize_observations", "False, as the policy does it", True)
        if behaviour or novelty:
            self._job["behaviour"] = behaviour or Behaviour()
        self._novelty, self._archive = novelty, Archive(novelty or Novelty())
        self._efficiency = checks.number("efficiency_weight", efficiency_weight, 0, 1e6)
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
        merit, steps = self._merit(fitness, result, candidates, seed)
        if "moments" in self._job and result.moments and result.moments.count:
            self._normalize_by(self._seen + result.moments if self._seen else result.moments)
        return Scores(
            fitness,
            int(result.lengths.sum()) + steps,
            lambda index: Contender(policy, _row(candidates, index)),
            merit=merit,
            eligible=result.ok,
            fallback=result.fallback,
            measures=None if result.behaviour is None else _flat(result.behaviour.mean(axis=1)),
        )

    def state(self) -> State:
        state: State = {"archive": self._archive.state()} if self._novelty else {}
        if seen := self._seen:
            state |= {"count": int(seen.count), "mean": seen.mean, "variance": seen.variance}
        return state

    def restore(self, state: State) -> None:
        if "archive" in state:
            self._archive.restore(state["archive"])
        if "count" in state:
            self._normalize_by(Moments(state["count"], state["mean"], state["variance"]))

    def _merit(
        self, fitness: Fitness, result: Result, candidates: Any, seed: int
    ) -> tuple[Fitness | None, int]:
        """The weighted sum of the ranks, and the steps that the archive took."""
        if not (self._novelty or self._efficiency):
            return None, 0
        steps = 0

        def play(rows: Matrix) -> Series:
            nonlocal steps
            again = self.fleet.evaluate(self.env, self.policy, rows, seed=seed, **self._job)
            steps += int(again.lengths.sum())
            return _last_behaviours(again)

        few_steps = np.where(result.ok, -result.lengths.sum(axis=1), -np.inf)
        merit = dense_ranks(fitness) + self._efficiency * dense_ranks(few_steps)
        if self._novelty:
            rows = partial(_rows, candidates)
            novelty = self._archive.novelty_of(_last_behaviours(result), seed, rows, play)
            merit += self._novelty.weight * dense_ranks(novelty)
        return merit, steps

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
        env: Env,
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
    return _rows(candidates, [index]).reshape(-1)


def _rows(candidates: Any, indices: list[int]) -> Matrix:
    return np.array(candidates[indices], np.float32)


def _last_behaviours(result: Result) -> Series:
    assert result.behaviour is not None
    return np.where(result.ok[:, None], _flat(result.behaviour[:, -1]), np.nan)


def _flat(values: Series) -> Series:
    return values.reshape(len(values), -1)
