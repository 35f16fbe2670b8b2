"""What a fleet needs of the place where its jobs run."""

from collections.abc import Callable
from typing import Protocol

from evalfleet.core.result import Result
from evalfleet.core.spec import JobSpec
from evalfleet.core.status import FleetStatus, JobStatus
from evalfleet.core.weights import Matrix


class Backend(Protocol):
    def submit(self, spec: JobSpec, weights: Matrix | None) -> str:
        """Gives the job's id. With no weights it is a dry run, which learns `num_params`."""

    def wait(
        self, job_id: str, timeout: float | None, seen: Callable[[JobStatus], None]
    ) -> tuple[JobStatus, Result | None]:
        """Until the job finishes or the time is up, with calls of `seen` meanwhile."""

    def look(self, job_id: str) -> JobStatus: ...

    def cancel(self, job_id: str) -> JobStatus: ...

    def jobs(self, limit: int) -> list[JobStatus]: ...

    def status(self) -> FleetStatus: ...

    def close(self) -> None: ...
