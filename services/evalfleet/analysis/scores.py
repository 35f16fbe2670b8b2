"""The scores that are kept for a model's versions, and its learning curve."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from evalfleet.analysis.statistics import Summary, summarize
from evalfleet.spec import checks
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.models import ModelVersion, VersionLabel, conditions_of
from evalfleet.spec.result import Result


@dataclass(frozen=True, kw_only=True)
class Score(VersionLabel):
    """One job's returns for a version. Only scores with equal `conditions` can be compared."""

    conditions: str
    summary: Summary
    job_id: str
    create_time: datetime
    software: str = field(default="", repr=False)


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
        software=result.software,
    )


def curve(scores: Iterable[Score], conditions: str | None) -> list[Score]:
    """For each version in order, its score on the most episodes, and of those the newest."""
    ordered = sorted(scores, key=lambda s: (s.version, s.summary.episodes, s.create_time))
    known = sorted({score.conditions for score in ordered})
    if conditions is None and len(known) > 1:
        raise InvalidJobError(f"conditions: expected one of {known}, since all have scores")
    if conditions is not None and known:
        checks.choice("conditions", conditions, known)
    return list({s.version: s for s in ordered if conditions in (None, s.conditions)}.values())
