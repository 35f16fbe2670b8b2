"""Published versions of a model."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import astuple, dataclass, field
from datetime import datetime
from typing import Any

from evalfleet.spec import checks
from evalfleet.spec.errors import ModelNotFoundError
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.options import JobSpec
from evalfleet.spec.policy import Policy
from evalfleet.spec.tenants import checked_tenant, shared_name, split_owner
from evalfleet.spec.weights import Matrix

MOST_VERSIONS = 10**15
_SHORT = 12  # digits of a digest


@dataclass(frozen=True)
class Reference:
    """`name@3`, or `name@latest` when `version` is None. `@team/name` is another tenant's."""

    name: str
    version: int | None

    @classmethod
    def parse(cls, text: object) -> Reference:
        found = isinstance(text, str) and re.fullmatch(r"(.+)@(latest|[1-9][0-9]{0,14})", text)
        if not found:
            raise checks.invalid("model", "NAME@NUMBER or NAME@latest", text)
        return cls(checked_any_name(found[1]), None if found[2] == "latest" else int(found[2]))

    def __str__(self) -> str:
        return f"{self.name}@{self.version or 'latest'}"


@dataclass(frozen=True, kw_only=True)
class VersionLabel:
    name: str
    version: int
    metadata_json: str = "{}"

    @property
    def metadata(self) -> dict[str, Any]:
        """What the version was published with."""
        return dict(json.loads(self.metadata_json))

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


@dataclass(frozen=True, kw_only=True)
class ModelVersion(VersionLabel):
    """`digest` is the `weights_digest` of every result that scores this version."""

    digest: str
    create_time: datetime


@dataclass(frozen=True, kw_only=True, eq=False)
class Model(ModelVersion):
    """A version with its content. `weights` is `(n,)`."""

    policy: Policy
    weights: Matrix = field(repr=False)


def checked_name(value: object) -> str:
    name = checks.text("name", value)
    if "@" in name or name != name.strip():
        raise checks.invalid("name", "no '@', and no space at either end", name)
    return name


def checked_any_name(value: object) -> str:
    """The name of a model of one's own, or of another tenant's."""
    owner, name = split_owner(value) if isinstance(value, str) else ("", value)
    if owner:
        return shared_name(checked_tenant("name (its tenant)", owner), checked_name(name))
    return checked_name(name)


def no_such_model(what: Reference | str) -> ModelNotFoundError:
    return ModelNotFoundError(
        f"{ModelNotFoundError.OPENING} {str(what)!r}: it was deleted, or never published"
    )


def conditions_of(spec: JobSpec) -> str:
    """The environment, and each option that changes what its returns mean."""
    kwargs = _compact(json.loads(spec.env_kwargs_json))
    options = {
        "env_kwargs": None if kwargs == "{}" else kwargs,
        "max_steps": spec.max_steps,
        "stint": spec.stint,
        "actions": None if spec.actions == "greedy" else spec.actions,
        "epsilon": spec.epsilon or None,
        "atari": spec.atari,
        "wrappers": _compact([one.plain() for one in spec.wrappers]) if spec.wrappers else None,
        "reset_options": _compact(json.loads(text)) if (text := spec.reset_options_json) else None,
        "sweep": spec.sweep and _short_digest(_compact(astuple(spec.sweep))),
        "env_factory": spec.env_factory and spec.env_factory.digest[:_SHORT],
        "env_modules": spec.env_modules and spec.env_modules.digest[:_SHORT],
    }
    return " ".join([spec.env, *(f"{k}={v}" for k, v in options.items() if v is not None)])


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), sort_keys=True)


def _short_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:_SHORT]


def is_superseded(old: AcceptedJob, new: AcceptedJob) -> bool:
    if not old.model or old.spec.collect or conditions_of(old.spec) != conditions_of(new.spec):
        return False
    was, now = Reference.parse(old.model), Reference.parse(new.model)
    return was.name == now.name and (was.version or 0) < (now.version or 0)


def check_one_row(shape: tuple[int, ...]) -> None:
    if shape[0] != 1:
        raise checks.invalid("weights", "one row for a version", shape)
