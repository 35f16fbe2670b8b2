"""Shows an actor normalised observations, and the context at the end of its row."""

from contextlib import AbstractContextManager

import numpy as np

from evalfleet.actors.actor import Actor, Noise
from evalfleet.actors.sizing import SizedPolicy
from evalfleet.policies.preprocessing import normalizer
from evalfleet.spec.heartbeat import Heartbeat
from evalfleet.spec.weights import Matrix


def preprocessed(actor: Actor, sized: SizedPolicy) -> Actor:
    return _Preprocessed(actor, sized) if sized.context or sized.statistics.size else actor


class _Preprocessed:
    def __init__(self, actor: Actor, sized: SizedPolicy) -> None:
        self._actor, self._normalize = actor, normalizer(sized.statistics)
        self._seen, self._context = np.hsplit(actor.inputs, [sized.agent.interface.inputs])
        self.inputs = np.zeros(self._seen.shape)
        self.actions, self.failures, self.end = actor.actions, actor.failures, actor.end

    def load(self, weights: Matrix, heartbeat: Heartbeat) -> AbstractContextManager[None]:
        own, contexts = np.hsplit(weights, [weights.shape[1] - self._context.shape[1]])
        self._contexts = contexts.copy()
        return self._actor.load(own, heartbeat)

    def begin(self, slot: int, row: int, noise: Noise, memory: Matrix) -> None:
        self._actor.begin(slot, row, noise, memory)
        self._context[slot] = self._contexts[row]

    def act(self) -> list[int]:
        self._seen[...] = self._normalize(self.inputs)
        return self._actor.act()
