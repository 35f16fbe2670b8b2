"""What a caller may pass as `weights`, in the form that a job carries."""

from collections.abc import Callable, Mapping
from typing import Any

from evalfleet.policies import Team
from evalfleet.populations.population import Population, of_row
from evalfleet.spec import checks, limits
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import Matrix, as_matrix


def populations(policy: Policy, weights: Any) -> list[Population]:
    """The parts of a row, all of one length, if the candidates are given as seeds."""
    parts = [weights] if isinstance(weights, Population) else []
    if isinstance(policy, Team) and isinstance(weights, Mapping):
        parts = _of_members(policy, weights)
    counts = {checks.integer("weights (candidates)", len(p), 1, limits.CANDIDATES) for p in parts}
    if len(counts - {1}) > 1:
        raise checks.invalid("weights", "as many rows for each agent, or one", sorted(counts))
    return [part if len(part) == max(counts) else part[[0] * max(counts)] for part in parts]


def matrix(policy: Policy, weights: Any, *check_rows: Callable[[int], None]) -> Matrix:
    if isinstance(policy, Team) and isinstance(weights, Mapping):
        weights = policy.rows(weights)
    return as_matrix(weights, *check_rows)


def _of_members(team: Team, weights: Mapping[str, Any]) -> list[Population]:
    """A fixed opponent's one row does not stop the others from travelling as seeds."""
    agents = {member.agent for member in team.members}
    if {*weights} != agents or not any(isinstance(own, Population) for own in weights.values()):
        return []
    parts = []
    for member in team.members:
        if not isinstance(own := weights[member.agent], Population):
            if len(rows := Team((member,)).rows({member.agent: own})) > 1:
                return []
            own = of_row(rows)
        parts.append(own)
    return parts
