"""A job's stored fields, as a status."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from evalfleet.spec import software
from evalfleet.spec.planning import expected_episodes
from evalfleet.spec.status import JobStatus, about_failures

# As `scripts/job/prelude.lua` lists them.
FIELDS = (
    *("state", "env", "pool", "priority", "created", "full_digest", "candidates", "num_params"),
    *("total", "planned", "open", "done", "failed", "steps", "seconds", "engine", "device"),
    *("message", "warning", "finished", "model", "budget", "gapless", "fallback", "spaces"),
    *("pin", "software", "failure"),
)


@dataclass(frozen=True)
class Progress:
    """A status, and what only the scheduler needs.

    Attributes:
        outcome: What the script that gave this did. `scripts/job/` lists the words.
        planned: The episodes that have been put in tasks.
        open_tasks: The tasks that are not committed.
        gapless: The first episodes that a result would be made of.
        run_seconds: The workers' time in the committed tasks.
        lifetime: The seconds from acceptance to the finish, once there is one.
        pin: The id of the software that must run it, once there is one.
        results: The stored results' fields and values, if they came with the reply.
    """

    status: JobStatus
    outcome: str
    planned: int
    open_tasks: int
    gapless: int
    run_seconds: float
    lifetime: float
    pin: str
    results: Sequence[bytes] = ()


def read(
    job_id: str, values: list[bytes | None], outcome: str = "seen", results: Sequence[bytes] = ()
) -> Progress:
    field = dict(zip(FIELDS, [value.decode() if value else "" for value in values], strict=True))
    done, steps, created = int(field["done"] or 0), int(field["steps"] or 0), int(field["created"])
    state: Any = field["state"]
    failed, (device, pin) = int(field["failed"] or 0), software.from_tag(field["device"])
    pin = (pin or software.UNSTATED) if device else field["pin"]
    status = JobStatus(
        id=job_id,
        state=state if state != "active" else "running" if done else "queued",
        env=field["env"],
        pool=field["pool"],
        priority=field["priority"],
        create_time=datetime.fromtimestamp(created / 1000, UTC),
        model=field["model"],
        candidates=int(field["candidates"]),
        num_params=int(field["num_params"]),
        episodes_total=expected_episodes(
            int(field["total"]), int(field["budget"] or 0), done, steps
        ),
        episodes_done=done,
        episodes_failed=failed,
        steps=steps,
        engine=field["engine"],
        device=device,
        software=field["software"] or pin.removeprefix(software.UNSTATED),
        weights_digest=field["full_digest"],
        message=field["message"] or about_failures(state, failed, field["failure"]),
        warning=field["warning"],
        fallback=field["fallback"],
        spaces_json=field["spaces"],
    )
    return Progress(
        status,
        outcome,
        planned=int(field["planned"]),
        open_tasks=int(field["open"]),
        gapless=int(field["gapless"] or field["total"]),
        run_seconds=float(field["seconds"] or 0),
        lifetime=(int(field["finished"] or created) - created) / 1000,
        pin=pin,
        results=results,
    )
