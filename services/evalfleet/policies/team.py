"""A policy for each agent of a PettingZoo environment."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalfleet.policies.own import as_policy
from evalfleet.spec import checks, limits
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import Matrix, as_matrix


@dataclass(frozen=True)
class Member:
    agent: str
    policy: Policy

    def __post_init__(self) -> None:
        checks.text("agent", self.agent)
        checks.set_fields(self, policy=as_policy(self.policy, f"policy of {self.agent!r}"))
        if isinstance(self.policy, Team):
            raise checks.invalid(f"policy of {self.agent!r}", "one agent's policy", "a Team")


@dataclass(frozen=True, init=False)
class Team(Policy):
    """`Team({"agent_0": MLP(), ...})`. A row of weights holds the members' rows in that order.

    A member may also be a function or a module of your own, which takes no part of the row. Agents
    that all share one policy and one row need no Team.
    """

    members: tuple[Member, ...]

    def __init__(self, members: Mapping[str, Any] | Iterable[Member]) -> None:
        if isinstance(members, Mapping):
            members = tuple(Member(agent, policy) for agent, policy in members.items())
        if not isinstance(members, tuple) or not all(isinstance(m, Member) for m in members):
            raise checks.invalid("members", "a dict from agent to policy", members)
        agents = [member.agent for member in members]
        if not 0 < len({*agents}) == len(agents) <= limits.AGENTS:
            raise checks.invalid("members", f"1 to {limits.AGENTS} different agents", agents)
        checks.set_fields(self, members=members)

    def learnt_bytes(self) -> bytes:
        learnt = [(member.agent.encode(), member.policy.learnt_bytes()) for member in self.members]
        return b"".join(agent + own for agent, own in learnt if own)

    def structure(self) -> Hashable:
        return tuple((member.agent, member.policy.structure()) for member in self.members)

    def leaves(self) -> list[Policy]:
        return [leaf for member in self.members for leaf in member.policy.leaves()]

    def takes_weights(self) -> bool:
        return any(member.policy.takes_weights() for member in self.members)

    def rows(self, weights: Mapping[str, Any]) -> Matrix:
        """Join each agent's `(candidates, n)` weights. An `(n,)` row serves every candidate."""
        agents = [member.agent for member in self.members if member.policy.takes_weights()]
        if not isinstance(weights, Mapping) or {*weights} != {*agents}:
            got = list(weights) if isinstance(weights, Mapping) else weights
            raise checks.invalid("weights", f"a dict with the agents {agents}", got)
        parts = []
        for agent in agents:
            try:
                parts.append(as_matrix(weights[agent]))
            except InvalidJobError as error:
                raise InvalidJobError(f"{error}, for {agent!r}") from None
        counts = {len(part) for part in parts}
        if len(counts - {1}) > 1:
            raise checks.invalid("weights", "as many rows for each agent, or one", sorted(counts))
        return np.hstack([np.broadcast_to(part, (max(counts), part.shape[1])) for part in parts])
