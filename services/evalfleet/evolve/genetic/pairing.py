"""Who plays in which episode, and in which role."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalfleet import Team
from evalfleet.evolve.genetic.truncation import UNNAMED
from evalfleet.spec import checks
from evalfleet.spec.policy import Policy


class Role(NamedTuple):
    """In match `i`, the environment's `agent` is played by `weights[i]`: the GA's `players[i]`."""

    agent: str
    weights: Any
    players: NDArray[np.intp]


class Pairing:
    """With no `agents`, each plays alone. Otherwise two populations meet position by position.

    A merged population is both: it meets itself in reverse, so each agent plays either role once,
    and never against itself.
    """

    def __init__(self, policy: Policy, agents: Sequence[str], merged: bool) -> None:
        if not isinstance(agents, list | tuple) or len(agents) not in (0, 2):
            raise checks.invalid("agents", "the names of the environment's two agents", agents)
        self.agents = [checks.text(f"agents[{k}]", agent) for k, agent in enumerate(agents)]
        if len({*agents}) < len(agents):
            raise checks.invalid("agents", "two different names", agents)
        self.merged = checks.flag("merged", merged)
        if merged and not agents:
            raise checks.invalid("agents", "the two roles that a merged population plays", agents)
        self.policy = Team(dict.fromkeys(agents, policy)) if agents else policy

    def roles(self, populations: Mapping[str, Any]) -> list[Role]:
        """`populations` are the GA's, by name: rows or seeds."""
        expected = self.agents if self.agents and not self.merged else [UNNAMED]
        if list(populations) != expected:
            wanted = "one population" if expected == [UNNAMED] else f"the populations {expected}"
            raise checks.invalid("optimiser", wanted, list(populations))
        places = np.arange(len(populations[expected[0]]))
        if expected != [UNNAMED]:
            return [
                Role(agent, populations[agent], k * len(places) + places)
                for k, agent in enumerate(self.agents)
            ]
        orders = zip(self.agents or [UNNAMED], [places, places[::-1]], strict=False)
        return [Role(agent, populations[UNNAMED][order], order) for agent, order in orders]

    def weights(self, roles: list[Role], matches: Any) -> Any:
        """What a job on some of the matches takes."""
        if not self.agents:
            return roles[0].weights[matches]
        return {role.agent: role.weights[matches] for role in roles}
