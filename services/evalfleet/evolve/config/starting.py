"""The `start` key: a trained agent that a run begins from."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from evalfleet import TrainedAgent, load
from evalfleet.evolve.config import policies, sections
from evalfleet.evolve.config.sections import Section
from evalfleet.evolve.contender import Contender, is_code
from evalfleet.importers.loading import model_at
from evalfleet.importers.zoo.atari import usual_wrappers
from evalfleet.spec import checks
from evalfleet.spec.errors import CheckpointError, InvalidJobError
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import Matrix, as_matrix


class Start(NamedTuple):
    weights: Matrix  # (n,)
    path: str | None

    def described(self) -> Section:
        return {"path": self.path, "digest": hashlib.sha256(self.weights.tobytes()).hexdigest()}


def applied(document: Section, folder: Path) -> Section:
    """With a `Start`, and the agent's own policy, environment and options where it names none.

    A relative path begins at `folder`.
    """
    if (given := document.get("start")) is None:
        return document
    if isinstance(given, Mapping):  # As in `config.json`
        given = sections.checked_object("start", given, ("path", "digest")).get("path")
        if not given:
            raise InvalidJobError("start: expected it as an object again, or with --start")
    policy, path = document.get("policy"), None
    if isinstance(given, str | os.PathLike):
        given = _read(Path(path := os.path.abspath(folder / given)), policy)
    if not isinstance(given, TrainedAgent):
        with sections.renaming(lambda _: "start"):
            if len(rows := as_matrix(given)) != 1:
                raise checks.invalid("start", "one row of weights", rows.shape)
        return document | {"start": Start(rows[0], path)}
    if policy is not None and not _describes(policy, given.policy):
        raise checks.invalid("policy", "none, or that of the agent of `start`", policy)
    env = document.get("env") or given.env
    options = given.options | sections.checked_object("options", document.get("options", {}))
    options |= usual_wrappers(env, given.policy, options)
    own = {"policy": given.policy, "options": options, "start": Start(given.weights, path)}
    return document | own | ({"env": env} if env else {})


def _describes(section: Any, policy: Policy) -> bool:
    if section in (policy, policies.described(policy)):
        return True
    built = policies.build(policies.resolved(section), lambda: getattr(policy, "hidden", 1))
    return bool(built == policy)


def _read(path: Path, policy: Any) -> TrainedAgent | Matrix:
    try:
        if isinstance(policy, Policy) and is_code(policy):
            return Contender.load(model_at(path), policy).weights
        return load(path)
    except CheckpointError as error:
        raise InvalidJobError(f"start: {error}") from None
