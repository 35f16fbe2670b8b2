"""Fits a job's policy to an environment's spaces."""

from collections.abc import Sequence

from evalfleet.policies import preprocessing
from evalfleet.policies.interface import Agent, Interface
from evalfleet.policies.network import Architecture, Network
from evalfleet.policies.team import Team
from evalfleet.policies.wrappers import innermost
from evalfleet.spec import checks
from evalfleet.spec.options import Setup
from evalfleet.spec.policy import Policy


class SizedPolicy:
    """One agent's policy. Raises InvalidJobError if it cannot serve these spaces.

    Attributes:
        policy, interface: The innermost policy, and what it sees.
        network: None for a policy that only torch can run.
        statistics: What its observations are normalised with.
        context: How many values at the end of a row follow each observation as inputs.
    """

    def __init__(self, policy: Policy, agent: Agent, setup: Setup) -> None:
        self.agent, self.policy = agent, innermost(policy)
        self.interface = preprocessing.policy_interface(policy, agent.interface, setup)
        self.statistics = preprocessing.statistics(policy, agent.interface.inputs)
        self.context = preprocessing.context_size(policy)
        self.network: Network | None = None
        if isinstance(self.policy, Architecture):
            self.network = self.policy.network(self.interface)


def size(setup: Setup, interface: Interface, agents: Sequence[Agent]) -> list[SizedPolicy]:
    """One for each of a team's agents, or else one, in the order of a row's parts.

    A Team may leave agents out, to learn the length of one agent's row, but cannot then play.
    """
    policy, by_name = setup.policy, {agent.name: agent for agent in agents}
    if not isinstance(policy, Team):
        sizes = {(agent.interface.inputs, agent.interface.outputs) for agent in agents}
        if len(sizes) > 1:
            expected = "an evalfleet.Team, since the agents' (inputs, outputs) differ"
            raise checks.invalid("policy", expected, sorted(sizes))
        alone = Agent("", interface, slice(None), slice(None))
        return [SizedPolicy(policy, agent, setup) for agent in agents or [alone]]
    if not agents:
        raise checks.invalid("env", "a PettingZoo parallel environment for a Team", setup.env)
    checks.known_keys("agent", [member.agent for member in policy.members], by_name)
    return [SizedPolicy(one.policy, by_name[one.agent], setup) for one in policy.members]
