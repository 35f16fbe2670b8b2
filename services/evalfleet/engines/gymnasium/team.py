"""Runs a team: each agent has its own network, memory and noise."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from evalfleet.engines.engine import Pulse
from evalfleet.engines.gymnasium.actors import CompiledActors
from evalfleet.engines.teams import TeamEnv
from evalfleet.policies import senses
from evalfleet.policies.network import Architecture, Network
from evalfleet.policies.team import Team
from evalfleet.policies.wrappers import innermost
from evalfleet.spec import checks
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.options import Setup
from evalfleet.spec.policy import Policy
from evalfleet.spec.seeds import GOLDEN
from evalfleet.spec.weights import Matrix


@dataclass(frozen=True)
class Role:
    """One agent: its network, and its places in a row, an observation and an action."""

    network: Network
    statistics: senses.Statistics
    weights: slice
    inputs: slice
    controls: slice


class Lineup:
    """A job's policy, cast over an environment's agents. Raises InvalidJobError if it cannot be.

    A Team may leave agents out, to learn the length of one agent's row, but cannot then play.
    """

    def __init__(self, setup: Setup, env: TeamEnv) -> None:
        self._agents = agents = list(env.interfaces)
        shared = not isinstance(setup.policy, Team)
        policies = dict.fromkeys(agents, setup.policy)
        if isinstance(setup.policy, Team):
            policies = {member.agent: member.policy for member in setup.policy.members}
        checks.known_keys("agent", policies, agents)
        ends = np.cumsum([0, *(len(interface.controls) for interface in env.interfaces.values())])
        self._roles: dict[str, Role] = {}
        self.num_params = 0
        for agent, policy in policies.items():
            k, interface = agents.index(agent), env.interfaces[agent]
            network = _architecture(policy).network(senses.as_seen_by(policy, interface, setup))
            start = 0 if shared else self.num_params
            self.num_params = start + network.num_params
            self._roles[agent] = Role(
                network,
                senses.statistics(policy, interface.inputs),
                slice(start, self.num_params),
                env.places[k],
                slice(ends[k], ends[k + 1]),
            )
        sizes = {(own.inputs, own.outputs) for own in env.interfaces.values()}
        if shared and len(sizes) > 1:
            expected = "an evalfleet.Team, since the agents' (inputs, outputs) differ"
            raise checks.invalid("policy", expected, sorted(sizes))

    def roles(self) -> list[Role]:
        if missing := [agent for agent in self._agents if agent not in self._roles]:
            raise InvalidJobError(
                f"policy: expected a member for each agent, got none for {missing}"
            )
        return [self._roles[agent] for agent in self._agents]


class TeamActors:
    def __init__(self, roles: list[Role], seats: int) -> None:
        self._roles = roles
        self._members = [CompiledActors(role.network, seats) for role in roles]
        self._normalizers = [senses.normalizer(role.statistics) for role in roles]
        self._seats: list[int] = []
        self.inputs = np.zeros((seats, roles[-1].inputs.stop + len(roles)))
        self.actions = np.zeros((seats, roles[-1].controls.stop))
        self.failures: dict[int, str] = {}

    @contextmanager
    def holding(self, weights: Matrix, pulse: Pulse) -> Iterator[None]:
        with ExitStack() as stack:
            for role, member in zip(self._roles, self._members, strict=True):
                stack.enter_context(member.holding(weights[:, role.weights], pulse))
            yield

    def begin(self, seat: int, row: int, seed: int) -> None:
        self._seats.append(seat)
        for k, member in enumerate(self._members):
            member.begin(seat, row, (seed + k * GOLDEN) % 2**63)

    def end(self, seat: int) -> None:
        self._seats.remove(seat)
        self.inputs[seat] = 0
        for member in self._members:
            member.end(seat)

    def act(self) -> list[int]:
        """An agent that is not in play does not think, so its memory stays as it is."""
        in_play = self.inputs[:, -len(self._roles) :] > 0
        for k, (role, member) in enumerate(zip(self._roles, self._members, strict=True)):
            seen = self._normalizers[k](self.inputs[:, role.inputs])
            member.inputs[:, : seen.shape[1]] = seen
            member.playing[:] = in_play[:, k]
            member.act()
            self.actions[:, role.controls] = np.where(in_play[:, k, None], member.actions, 0)
            self.failures.update(member.failures)
            member.failures.clear()
        return self._seats.copy()

    def memories(self, seat: int) -> list[Matrix]:
        """In the order of a row's parts, which is the one that a client knows."""
        order = np.argsort([role.weights.start for role in self._roles], kind="stable")
        return [memory for k in order for memory in self._members[k].memories(seat)]


def _architecture(policy: Policy) -> Architecture:
    inner = innermost(policy)
    if not isinstance(inner, Architecture) or senses.context_size(policy):
        expected = "an MLP or a recurrent policy, with no context, for an agent of a team"
        raise checks.invalid("policy", expected, policy)
    return inner
