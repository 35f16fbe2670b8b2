"""A trained agent, as a file holds it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, is_dataclass
from typing import Any

from evalfleet.spec.environment import Sweep
from evalfleet.spec.options import EPISODE_OPTIONS
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import Matrix


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainedAgent:
    """What `load` gives. A fleet takes it in place of a policy and its weights.

    Attributes:
        env: The id of the environment that the file names, or None.
        policy: Its architecture.
        weights: Its `(n,)` row of weights.
        options: The options that it was trained with. They apply unless a job overrides them.
        metadata: What else the file says, such as the training step.
    """

    env: str | None = None
    policy: Policy
    weights: Matrix = field(repr=False)
    options: dict[str, Any] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)


def noted_conditions(metadata: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """The environment and the options that a model's metadata names."""
    env, noted = metadata.get("env"), metadata.get("options")
    noted = noted if isinstance(noted, dict) else {}
    options = {name: noted[name] for name in EPISODE_OPTIONS if name in noted}
    return env if isinstance(env, str) else None, options


def as_noted(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that shape an episode, as plain data. A sweep belongs to one job, and is left out."""

    def plain(item: Any) -> object:
        return asdict(item) if is_dataclass(item) and not isinstance(item, type) else item.tolist()

    given = {name: options.get(name) for name in EPISODE_OPTIONS}
    kept = {name: one for name, one in given.items() if not isinstance(one, Sweep | None)}
    return dict(json.loads(json.dumps(kept, default=plain, sort_keys=True)))
