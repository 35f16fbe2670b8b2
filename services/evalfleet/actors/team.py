"""An actor made of one for each agent, with its own network, memory and noise."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np

from evalfleet.actors.actor import Actor, Noise
from evalfleet.actors.native import NativeActor
from evalfleet.actors.preprocessing import preprocessed
from evalfleet.actors.sizing import SizedPolicy, with_their_weights
from evalfleet.policies.interface import Agent
from evalfleet.spec.heartbeat import Heartbeat
from evalfleet.spec.weights import Matrix


class _Member(NamedTuple):
    agent: Agent
    native: NativeActor
    actor: Actor
    number: int  # among the environment's agents
    weights: slice
    memory: slice


class TeamActor:
    """With `shared`, every agent plays the whole row. Otherwise each has its part."""

    def __init__(
        self, policies: list[SizedPolicy], agents: Sequence[Agent], shared: bool, slots: int
    ) -> None:
        self._members, self._slots = list[_Member](), list[int]()
        names, memory = [agent.name for agent in agents], slice(0, 0)
        for sized, weights in with_their_weights(policies, agents, shared):
            network = sized.network
            assert network
            memory = slice(memory.stop, memory.stop + network.memory)
            native = NativeActor(network, sized.interface.inputs, slots)
            actor, number = preprocessed(native, sized), names.index(sized.agent.name)
            self._members.append(_Member(sized.agent, native, actor, number, weights, memory))
        self.inputs = np.zeros((slots, agents[-1].inputs.stop + len(agents)))
        self.actions = np.zeros((slots, agents[-1].controls.stop))
        self.failures: dict[int, str] = {}

    @contextmanager
    def load(self, weights: Matrix, heartbeat: Heartbeat) -> Iterator[None]:
        with ExitStack() as stack:
            for member in self._members:
                stack.enter_context(member.actor.load(weights[:, member.weights], heartbeat))
            yield

    def begin(self, slot: int, row: int, noise: Noise, memory: Matrix) -> None:
        self._slots.append(slot)
        for member in self._members:
            member.actor.begin(slot, row, noise[member.number, None], memory[member.memory])

    def end(self, slot: int, noise: Noise, memory: Matrix) -> None:
        self._slots.remove(slot)
        self.inputs[slot] = 0
        for member in self._members:
            member.actor.end(slot, noise[member.number, None], memory[member.memory])

    def act(self) -> list[int]:
        for agent, native, actor, number, *_ in self._members:
            native.playing[:] = self.inputs[:, number - len(self._members)] > 0
            actor.inputs[...] = self.inputs[:, agent.inputs]
            actor.act()
            self.actions[:, agent.controls] = np.where(native.playing[:, None], actor.actions, 0)
            self.failures.update(actor.failures)
            actor.failures.clear()
        return self._slots.copy()
