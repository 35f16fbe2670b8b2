"""What a caller may pass as `weights`, in the form that a job carries."""

from collections.abc import Callable, Mapping
from typing import Any

from evalfleet.core.policy import Policy
from evalfleet.core.weights import Matrix, as_matrix
from evalfleet.policies import Team
from evalfleet.populations import Population


def populations(policy: Policy, weights: Any) -> list[Population]:
    """The parts of a row, if all of them are given as seeds."""
    parts = [weights]
    if isinstance(policy, Team) and isinstance(weights, Mapping):
        agents = [member.agent for member in policy.members]
        parts = [weights[agent] for agent in agents] if {*weights} == {*agents} else []
    return parts if all(isinstance(part, Population) for part in parts) else []


def matrix(policy: Policy, weights: Any, *check_rows: Callable[[int], None]) -> Matrix:
    if isinstance(policy, Team) and isinstance(weights, Mapping):
        weights = policy.rows(weights)
    return as_matrix(weights, *check_rows)
