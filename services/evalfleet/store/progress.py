"""A job's stored fields, as a status."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from evalfleet.core.status import JobStatus

# As `scripts/job/prelude.lua` lists them.
FIELDS = (
    *("state", "env", "pool", "priority", "created", "digest", "candidates", "num_params", "total"),
    *("planned", "open", "done", "failed", "steps", "engine", "message", "warning"),
)


@dataclass(frozen=True)
class Progress:
    """`planned` episodes have been put in tasks, and `open_tasks` of those are not committed."""

    status: JobStatus
    planned: int
    open_tasks: int


def read(job_id: str, values: list[bytes | None]) -> Progress:
    field: dict[str, Any] = {
        name: (value or b"").decode() for name, value in zip(FIELDS, values, strict=True)
    }
    done = int(field["done"] or 0)
    if field["state"] == "active":
        field["state"] = "running" if done else "queued"
    status = JobStatus(
        id=job_id,
        create_time=datetime.fromtimestamp(int(field["created"]) / 1000, UTC),
        candidates=int(field["candidates"]),
        num_params=int(field["num_params"]),
        episodes_total=int(field["total"]),
        episodes_done=done,
        episodes_failed=int(field["failed"] or 0),
        steps=int(field["steps"] or 0),
        weights_digest=field["digest"],
        **{
            n: field[n]
            for n in ("state", "env", "pool", "priority", "engine", "message", "warning")
        },
    )
    return Progress(status, int(field["planned"]), int(field["open"]))
