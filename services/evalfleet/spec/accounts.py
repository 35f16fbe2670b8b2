"""What a service keeps of jobs after their episodes have expired."""

from dataclasses import dataclass
from datetime import UTC, datetime

from evalfleet.spec import checks
from evalfleet.spec.status import State

ENDINGS = ("done", "invalid", "cancelled", "overdue")


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What one tenant's jobs ran in a period, which is widened to whole minutes or hours.

    Attributes:
        cpu_seconds: The time that workers spent on its tasks, whether those counted or not.
        gpu_seconds: The part of that in which the tasks ran on a GPU.
    """

    tenant: str
    since: datetime
    until: datetime
    episodes: int = 0
    steps: int = 0
    cpu_seconds: float = 0.0
    gpu_seconds: float = 0.0


@dataclass(frozen=True, kw_only=True)
class JobSummary:
    """A job that has finished.

    Attributes:
        who: The name of the token that submitted it, or its place in the tenants file.
        conditions: The environment, and each option that changes what its returns mean.
        mean_return, min_return, max_return: Of all its episodes that ran without failing, or
            None if there are none.
    """

    id: str
    tenant: str
    who: str = ""
    state: State
    env: str
    conditions: str = ""
    model: str = ""
    weights_digest: str = ""
    pool: str
    create_time: datetime
    finish_time: datetime
    candidates: int = 0
    episodes_done: int = 0
    episodes_failed: int = 0
    steps: int = 0
    cpu_seconds: float = 0.0
    engine: str = ""
    device: str = ""
    software: str = ""
    mean_return: float | None = None
    min_return: float | None = None
    max_return: float | None = None
    message: str = ""


@dataclass(frozen=True, kw_only=True)
class HistoryQuery:
    """Empty text matches all. `model` is a name, or one version of it."""

    since: datetime | None = None
    until: datetime | None = None
    tenant: str = ""
    who: str = ""
    env: str = ""
    model: str = ""
    state: str = ""
    limit: int = 100

    def matches(self, job: JobSummary) -> bool:
        return (
            self.who in ("", job.who)
            and self.env in ("", job.env)
            and self.model in ("", job.model, job.model.rpartition("@")[0])
            and self.state in ("", job.state)
        )


def checked_time(field: str, value: object) -> datetime | None:
    if value is None:
        return None
    if not isinstance(value, datetime) or not 1970 <= value.year <= 8000:
        raise checks.invalid(field, "a datetime from 1970 to the year 8000", value)
    return max(value.astimezone(UTC), datetime.fromtimestamp(0, UTC))
