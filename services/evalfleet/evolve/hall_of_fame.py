"""The hall of fame."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from evalfleet.evolve.optimiser import best_first
from evalfleet.evolve.scoring import Contender, Scores


class Member(NamedTuple):
    fitness: float
    generation: int
    candidate: int
    contender: Contender

    @property
    def name(self) -> str:
        return name_of(self.generation, self.candidate)


def name_of(generation: object, candidate: object) -> str:
    return f"generation-{generation}-candidate-{candidate}"


class HallOfFame:
    """The fittest different candidates so far, best first.

    Of two that tie the later leads: where the return has a ceiling, the first to reach it are
    mostly lucky.
    """

    def __init__(self, size: int, members: Iterable[Member] = ()) -> None:
        self.size, self.members = size, list(members)

    def consider(self, scores: Scores, generation: int) -> None:
        for index in best_first(scores.fitness).tolist():
            fitness = float(scores.fitness[index])
            if scores.eligible is not None and not scores.eligible[index]:
                continue
            if len(self.members) == self.size and (fitness, generation) <= self.members[-1][:2]:
                return
            self._admit(Member(fitness, generation, index, scores.contender(index)))

    def _admit(self, new: Member) -> None:
        ranked = sorted([*self.members, new], key=lambda member: member[:2], reverse=True)
        twins = [m for m in ranked if _same(m.contender, new.contender)]
        self.members = [m for m in ranked if m is not twins[-1] or len(twins) == 1][: self.size]


def _same(a: Contender, b: Contender) -> bool:
    return a.agent == b.agent and np.array_equal(a.weights, b.weights)
