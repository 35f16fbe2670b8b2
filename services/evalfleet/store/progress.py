"""A job's stored fields, as a status."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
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


class Progress:
    """A status, and what only the scheduler needs. Each is worked out when it is asked for.

    Attributes:
        outcome: What the script that gave this did. `scripts/job/` lists the words.
        results: The stored results' fields and values, if they came with the reply.
    """

    def __init__(
        self, job_id: str, values: list[Any], outcome: str = "seen", results: Sequence[bytes] = ()
    ) -> None:
        self.job_id, self.outcome, self.results = job_id, outcome, results
        self._field = dict(zip(FIELDS, values, strict=True))

    @property
    def finished(self) -> bool:
        return bool(self._field["state"] != b"active")

    @property
    def planned(self) -> int:
        """The episodes that have been put in tasks."""
        return int(self._field["planned"])

    @property
    def open_tasks(self) -> int:
        """The tasks that are not committed."""
        return int(self._field["open"])

    @property
    def expected_episodes(self) -> int:
        names = "total", "budget", "done", "steps"
        return expected_episodes(*(int(self._field[name] or 0) for name in names))

    @property
    def gapless(self) -> int:
        """The first episodes that a result would be made of."""
        return int(self._field["gapless"] or self._field["total"])

    @property
    def run_seconds(self) -> float:
        """The workers' time in the committed tasks."""
        return float(self._field["seconds"] or 0)

    @property
    def lifetime(self) -> float:
        """The seconds from acceptance to the finish, once there is one."""
        created = int(self._field["created"])
        return (int(self._field["finished"] or created) - created) / 1000

    @property
    def pin(self) -> str:
        """The id of the software that must run it, once there is one."""
        device, pin = software.from_tag((self._field["device"] or b"").decode())
        return (pin or software.UNSTATED) if device else (self._field["pin"] or b"").decode()

    @cached_property
    def status(self) -> JobStatus:
        field = {name: value.decode() if value else "" for name, value in self._field.items()}
        done, failed = int(field["done"] or 0), int(field["failed"] or 0)
        state: Any = field["state"]
        return JobStatus(
            id=self.job_id,
            state=state if state != "active" else "running" if done else "queued",
            env=field["env"],
            pool=field["pool"],
            priority=field["priority"],
            create_time=datetime.fromtimestamp(int(field["created"]) / 1000, UTC),
            model=field["model"],
            candidates=int(field["candidates"]),
            num_params=int(field["num_params"]),
            episodes_total=self.expected_episodes,
            episodes_done=done,
            episodes_failed=failed,
            steps=int(field["steps"] or 0),
            engine=field["engine"],
            device=software.from_tag(field["device"])[0],
            software=field["software"] or self.pin.removeprefix(software.UNSTATED),
            weights_digest=field["full_digest"],
            message=field["message"] or about_failures(state, failed, field["failure"]),
            warning=field["warning"],
            fallback=field["fallback"],
            spaces_json=field["spaces"],
        )
