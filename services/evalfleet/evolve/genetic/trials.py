"""Scores the GA's agents, and hands on to each child what its parent left."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from evalfleet import Bookmark, Fleet, Population, Result
from evalfleet.client.request import Env
from evalfleet.evolve.genetic.pairing import Pairing, Role
from evalfleet.evolve.genetic.truncation import UNNAMED, TruncationGA
from evalfleet.evolve.optimiser import Fitness, Optimiser, State
from evalfleet.evolve.scoring import Contender, Scores, Scoring
from evalfleet.spec import checks, limits
from evalfleet.spec.policy import Policy

TRANSFERS = ("environment", "memory", "fitness")


class Trials(Scoring):
    """All of a generation meet the same seeds. An agent's fitness is its own return.

    Args:
        optimiser: The GA whose generations these are.
        episodes: For each match. Its fitness is their mean.
        steps: If given, each episode is this many steps, with a reset whenever the environment's
            own ends.
        agents: The two agents of a PettingZoo environment, to score in pairs. The GA has a
            population for each, by these names.
        merged: Whether one population plays both roles. An agent then gets the sum.
        transfer: What a child inherits: the `"environment"` and the `"memory"` as its parent left
            them after `steps`, and the `"fitness"` of its lineage so far, which selection adds to
            its own. A pair goes on in the environment of its first agent's parent.
    """

    def __init__(
        self,
        fleet: Fleet,
        env: Env,
        policy: Policy,
        options: Mapping[str, Any],
        optimiser: TruncationGA,
        *,
        episodes: int = 1,
        steps: int | None = None,
        agents: Sequence[str] = (),
        merged: bool = False,
        transfer: Sequence[str] = (),
    ) -> None:
        self._pairing = Pairing(policy, agents, merged)
        super().__init__(fleet, env, self._pairing.policy, options)
        if not isinstance(optimiser, TruncationGA):
            raise checks.invalid("optimiser", "the truncation GA", type(optimiser).__name__)
        if not isinstance(transfer, list | tuple):
            raise checks.invalid("transfer", f"a list of any of {', '.join(TRANSFERS)}", transfer)
        self._optimiser = optimiser
        self._transfer = {checks.choice("transfer", what, TRANSFERS) for what in transfer}
        self._resumes = bool(self._transfer - {"fitness"})
        self._job: dict[str, Any] = self.options | {
            "episodes": checks.integer("episodes", episodes, 1, limits.EPISODES),
            "stint": None if steps is None else checks.integer("steps", steps, 1, limits.STEPS),
        }
        if self._resumes and not steps:
            raise checks.invalid("steps", "a number, to transfer an environment or memory", steps)
        if self._resumes and episodes > 1:
            raise checks.invalid("episodes", "1, to transfer an environment or memory", episodes)
        self._totals = np.zeros(len(optimiser.parents))
        self._bookmarks: list[Bookmark] = []  # of the last generation's matches

    def score(self, candidates: Any, seed: int) -> Scores:
        roles = self._pairing.roles(
            {UNNAMED: candidates} if isinstance(candidates, Population) else candidates
        )
        resume = self._inheritance(roles) if self._resumes else []
        jobs = [
            self.fleet.evaluate(
                self.env,
                self.policy,
                self._pairing.weights(roles, matches),
                seed=seed,
                resume=resume[matches] or None,
                **self._job,
            )
            for matches in _within_a_job(resume)
        ]
        ok, fitness = np.concatenate([job.ok for job in jobs]), np.zeros(len(self._totals))
        eligible = np.ones(len(fitness), np.bool_)
        for role in roles:
            fitness[role.players] += np.concatenate([_fitness(job, role.agent) for job in jobs])
            eligible[role.players] &= ok
        self._bookmarks = [bookmark for job in jobs for bookmark in job.bookmarks]
        if inherits := "fitness" in self._transfer:
            self._totals = self._totals[self._optimiser.parents] + fitness
        return Scores(
            fitness,
            sum(int(job.lengths.sum()) for job in jobs),
            lambda player: self._contender(roles, player),
            merit=self._totals if inherits else None,
            eligible=eligible,
            fallback=jobs[0].fallback,
        )

    def finalists(self, optimiser: Optimiser) -> dict[str, Contender]:
        """The top half, in pairs as a generation would be."""
        roles = self._pairing.roles(self._optimiser.survivors())
        rows = np.hstack([role.weights for role in roles])
        return {
            f"{role.agent} survivor {role.players[match] % len(rows) + 1}".strip(): Contender(
                self.policy, row, role.agent
            )
            for role in roles
            for match, row in enumerate(rows)
        }

    def state(self) -> State:
        bookmarks = [[mark.seed, mark.actions, list(mark.memories)] for mark in self._bookmarks]
        return {"totals": self._totals.copy(), "bookmarks": bookmarks}

    def restore(self, state: State) -> None:
        self._totals = np.array(state["totals"])
        self._bookmarks = [Bookmark(*fields) for fields in state["bookmarks"]]

    def _inheritance(self, roles: list[Role]) -> list[Bookmark]:
        """Where each match starts. An agent has the memory that its parent had in the same role."""
        count = len(roles[0].players)
        if not self._bookmarks:
            return [Bookmark()] * count
        # A position plays the same match in every generation.
        left = [dict(zip(role.players.tolist(), self._bookmarks, strict=True)) for role in roles]
        starts = []
        for match in range(count):
            parents = [int(self._optimiser.parents[role.players[match]]) for role in roles]
            theirs = [own[parent] for own, parent in zip(left, parents, strict=True)]
            place = theirs[0] if "environment" in self._transfer else Bookmark()
            memories = [mark.memories[k] if mark.memories else b"" for k, mark in enumerate(theirs)]
            if not self._pairing.agents:  # Agents that share one row each have a memory.
                memories = list(theirs[0].memories)
            kept = tuple(memories) if "memory" in self._transfer else ()
            starts.append(dataclasses.replace(place, memories=kept))
        return starts

    def _contender(self, roles: list[Role], player: int) -> Contender:
        """The player in the first of its roles, beside the partner that it met there."""
        own = next(role for role in roles if player in role.players)
        match = np.flatnonzero(own.players == player)
        row = np.hstack([role.weights[match].weights()[0] for role in roles])
        return Contender(self.policy, row, own.agent)


def _fitness(result: Result, agent: str) -> Fitness:
    if not agent or not result.ok.any():
        return result.fitness
    return np.where(result.ok, result.agent_returns[agent].mean(axis=1), result.fitness)


def _within_a_job(resume: list[Bookmark]) -> Iterator[slice]:
    """Runs of matches whose bookmarks one job can carry."""
    start = size = 0
    for match, bookmark in enumerate(resume):
        if (size := size + bookmark.nbytes) > limits.RESUME_BYTES:
            yield slice(start, match)
            start, size = match, bookmark.nbytes
    yield slice(start, None)
