"""A team in which some agent's policy is called. Those of the kernels are then called too."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from evalfleet.actors.actor import Noise
from evalfleet.actors.calling.actor import Act, BadAction, CallingActor
from evalfleet.actors.calling.network_io import NetworkIO
from evalfleet.actors.native import NativeActor
from evalfleet.spec.weights import Matrix

_NO_MEMORY = np.empty(0, np.float32)


class Member(NamedTuple):
    actor: CallingActor
    weights: slice


class CallingTeam(CallingActor):
    """`members` are in the order of the environment's agents."""

    def __init__(self, members: Sequence[Member]) -> None:
        self._members = members

    def prepare(self, row: Matrix) -> None:
        for actor, weights in self._members:
            actor.prepare(row[weights])

    def begin(self, row: Matrix, noise: Noise, env: Any) -> Act:
        acts = [
            actor.begin(row[weights], noise[k : k + 1], env)
            for k, (actor, weights) in enumerate(self._members)
        ]

        def act(_: Any) -> Any:
            actions, seen = list(env.idle_action), env.in_play()
            for k in seen:
                actions[k] = acts[k](seen[k])
            return tuple(actions)

        return act

    def finish(self) -> None:
        for actor, _ in self._members:
            actor.finish()


class CalledKernels(CallingActor):
    def __init__(self, io: NetworkIO) -> None:
        assert io.sized.network
        self._io, self._network = io, io.sized.network

    def prepare(self, row: Matrix) -> None:
        NativeActor(self._network, self._io.sized.interface.inputs, 1)  # It compiles them.

    def begin(self, row: Matrix, noise: Noise, env: Any) -> Act:
        native = NativeActor(self._network, self._io.sized.interface.inputs, 1)
        inputs, decode = self._io.inputs(row), self._io.spaces.decode
        native.take(row[None, : self._network.num_params])
        native.begin(0, 0, noise, _NO_MEMORY)

        def act(observation: Any) -> Any:
            native.inputs[0] = inputs(observation).ravel()
            native.act()
            if native.failures:
                raise BadAction(native.failures[0])
            native.save(0, noise, _NO_MEMORY)
            return decode(native.actions)[0]

        return act
