"""Fits a job's policy to an environment's spaces."""

from collections.abc import Sequence
from typing import Any

from evalfleet.policies import preprocessing
from evalfleet.policies.fitting import Fit, fit
from evalfleet.policies.interface import Agent, Interface
from evalfleet.policies.network import Architecture, Network
from evalfleet.policies.onnx.policy import Onnx, require
from evalfleet.policies.origin import Origin
from evalfleet.policies.own import Pickled
from evalfleet.policies.team import Team
from evalfleet.policies.wrappers import innermost
from evalfleet.spec import checks
from evalfleet.spec.errors import InvalidJobError, Unsupported
from evalfleet.spec.options import Setup
from evalfleet.spec.policy import Policy


class SizedPolicy:
    """One agent's policy. Raises InvalidJobError if it cannot serve these spaces.

    Attributes:
        policy, interface: The innermost policy, and what it sees.
        fit: What it takes for an agent from a checkpoint to play these spaces.
        network: None for a policy that the kernels cannot run.
        graph: That of an ONNX model.
        why_no_network: For an ONNX model that is no plain MLP.
        statistics: What its observations are normalised with.
        context: How many values at the end of a row follow each observation as inputs.
    """

    def __init__(self, policy: Policy, agent: Agent, setup: Setup) -> None:
        self.agent, self.policy = agent, innermost(policy)
        is_plain_python = isinstance(policy, Pickled) and not setup.epsilon
        if not is_plain_python and not isinstance(policy, Onnx):
            agent.interface.check_flat()
        self.fit = Fit(agent.interface)
        if origin_json := getattr(self.policy, "origin_json", ""):
            origin = Origin.from_json(origin_json)
            self.fit = fit(origin, agent.interface)
            setup = preprocessing.way_of_acting(policy, origin, setup)
        self.interface = preprocessing.policy_interface(policy, self.fit.interface, setup)
        self.statistics = preprocessing.statistics(policy, agent.interface.inputs)
        self.context = preprocessing.context_size(policy)
        self.network: Network | None = None
        self.graph: Any = None
        self.why_no_network = ""
        if isinstance(self.policy, Architecture):
            self.network = self.policy.network(self.interface)
        elif isinstance(self.policy, Onnx):
            self._read_graph(self.policy)

    @property
    def is_called(self) -> bool:
        """Whether it takes one observation at a time, as the environment gives it."""
        return isinstance(self.policy, Pickled | Onnx) or self.is_adapted

    @property
    def is_adapted(self) -> bool:
        return bool(self.fit.layout or self.fit.unrounded)

    @property
    def num_params(self) -> int:
        """With its context. Only torch can count those of a policy that only torch runs."""
        sized: Any = self.network or self.graph or self.policy
        return int(sized.num_params) + self.context

    def _read_graph(self, policy: Onnx) -> None:
        require("onnx", "where the workers run")
        from evalfleet.policies.onnx.graph import Graph
        from evalfleet.policies.onnx.mlp import as_mlp

        self.graph = Graph(policy)
        try:
            if policy.origin_json or policy.output != "clip":
                raise Unsupported("it stands for an agent that is more than that")
            self.policy, self.network = as_mlp(self.graph, self.interface)
        except Unsupported as why:
            self.why_no_network = str(why)


def size(setup: Setup, interface: Interface, agents: Sequence[Agent]) -> list[SizedPolicy]:
    """One for each of a team's agents, or else one, in the order of a row's parts.

    A Team may leave agents out, to learn the length of one agent's row, but cannot then play.
    """
    policy, by_name = setup.policy, {agent.name: agent for agent in agents}
    if not isinstance(policy, Team):
        sizes = {(agent.interface.inputs, agent.interface.outputs) for agent in agents}
        if len(sizes) > 1 and not isinstance(policy, Pickled):
            expected = "an evalfleet.Team, since the agents' (inputs, outputs) differ"
            raise checks.invalid("policy", expected, sorted(sizes))
        alone = Agent("", interface, slice(None), slice(None))
        return [SizedPolicy(policy, agent, setup) for agent in agents or [alone]]
    if not agents:
        raise checks.invalid("env", "a PettingZoo parallel environment for a Team", setup.env)
    checks.known_keys("agent", [member.agent for member in policy.members], by_name)
    return [SizedPolicy(one.policy, by_name[one.agent], setup) for one in policy.members]


def with_their_weights(
    policies: list[SizedPolicy], agents: Sequence[Agent], shared: bool
) -> list[tuple[SizedPolicy, slice]]:
    """Each with its part of a row. With `shared`, every agent plays the whole row."""
    given = {one.agent.name for one in policies}
    if missing := [agent.name for agent in agents if agent.name not in given]:
        raise InvalidJobError(f"policy: expected a member for each agent, got none for {missing}")
    parts, end = [], 0
    for sized in policies:
        parts.append((sized, slice(None) if shared else slice(end, end := end + sized.num_params)))
    return parts
