"""Published versions of a model, and their scores."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from evalfleet.core import checks
from evalfleet.core.errors import InvalidJobError, ModelNotFoundError
from evalfleet.core.job import AcceptedJob
from evalfleet.core.policy import Policy
from evalfleet.core.result import Result
from evalfleet.core.spec import JobSpec
from evalfleet.core.statistics import Summary, summarize
from evalfleet.core.weights import Matrix

MOST_VERSIONS = 10**15


@dataclass(frozen=True)
class Reference:
    """`name@3`, or `name@latest` when `version` is None."""

    name: str
    version: int | None

    @classmethod
    def parse(cls, text: object) -> Reference:
        found = isinstance(text, str) and re.fullmatch(r"(.+)@(latest|[1-9][0-9]{0,14})", text)
        if not found:
            raise checks.invalid("model", "NAME@NUMBER or NAME@latest", text)
        return cls(checked_name(found[1]), None if found[2] == "latest" else int(found[2]))

    def __str__(self) -> str:
        return f"{self.name}@{self.version or 'latest'}"


@dataclass(frozen=True, kw_only=True)
class _Described:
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
class ModelVersion(_Described):
    """`digest` is the `weights_digest` of every result that scores this version."""

    digest: str
    create_time: datetime


@dataclass(frozen=True, kw_only=True, eq=False)
class Model(ModelVersion):
    """A version with its content. `weights` is `(n,)`."""

    policy: Policy
    weights: Matrix = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Score(_Described):
    """One job's returns for a version. Only scores with equal `conditions` can be compared."""

    conditions: str
    summary: Summary
    job_id: str
    create_time: datetime


def checked_name(value: object) -> str:
    name = checks.text("name", value)
    if "@" in name or name != name.strip():
        raise checks.invalid("name", "no '@', and no space at either end", name)
    return name


def no_such_model(what: Reference | str) -> ModelNotFoundError:
    return ModelNotFoundError(
        f"{ModelNotFoundError.OPENING} {str(what)!r}: it was deleted, or never published"
    )


def conditions_of(spec: JobSpec) -> str:
    """The environment, and each option that changes what its returns mean."""
    kwargs = json.dumps(json.loads(spec.env_kwargs_json), separators=(",", ":"), sort_keys=True)
    options = {
        "env_kwargs": None if kwargs == "{}" else kwargs,
        "max_steps": spec.max_steps,
        "stint": spec.stint,
        "actions": None if spec.actions == "greedy" else spec.actions,
        "epsilon": spec.epsilon or None,
        "atari": spec.atari,
    }
    return " ".join([spec.env, *(f"{k}={v}" for k, v in options.items() if v is not None)])


def score_of(job: AcceptedJob, version: ModelVersion, result: Result, at: datetime) -> Score | None:
    """None for a job that gathered samples, or in which an episode failed."""
    if job.spec.collect or job.spec.resume or not result.ok.all():
        return None
    return Score(
        name=version.name,
        version=version.version,
        metadata_json=version.metadata_json,
        conditions=conditions_of(job.spec),
        summary=summarize(result.returns[0]),
        job_id=job.id,
        create_time=at,
    )


def is_superseded(old: AcceptedJob, new: AcceptedJob) -> bool:
    if not old.model or old.spec.collect or conditions_of(old.spec) != conditions_of(new.spec):
        return False
    was, now = Reference.parse(old.model), Reference.parse(new.model)
    return was.name == now.name and (was.version or 0) < (now.version or 0)


def curve(scores: Iterable[Score], conditions: str | None) -> list[Score]:
    """For each version in order, its score on the most episodes, and of those the newest."""
    ordered = sorted(scores, key=lambda s: (s.version, s.summary.episodes, s.create_time))
    known = sorted({score.conditions for score in ordered})
    if conditions is None and len(known) > 1:
        raise InvalidJobError(f"conditions: expected one of {known}, since all have scores")
    if conditions is not None and known:
        checks.choice("conditions", conditions, known)
    return list({s.version: s for s in ordered if conditions in (None, s.conditions)}.values())


def check_one_row(shape: tuple[int, ...]) -> None:
    if shape[0] != 1:
        raise checks.invalid("weights", "one row for a version", shape)
