"""What a fleet needs of the place where its jobs run."""

from collections.abc import Callable
from datetime import datetime
from typing import Protocol

from evalfleet.analysis.scores import Score
from evalfleet.spec.accounts import HistoryQuery, JobSummary, Usage
from evalfleet.spec.models import Model, ModelVersion, Reference
from evalfleet.spec.options import JobSpec
from evalfleet.spec.policy import Policy
from evalfleet.spec.result import Result
from evalfleet.spec.status import FleetStatus, JobStatus
from evalfleet.spec.weights import Matrix

# A job's state, with its result if it has one.
Ending = tuple[JobStatus, Result | None]
# It gets None if the job can no longer be followed. It must not block.
OnEnd = Callable[[Ending | None], None]


class ModelRegistry(Protocol):
    """Published models. Its arguments have been checked."""

    def publish(self, name: str, policy: Policy, row: Matrix, metadata_json: str) -> int: ...

    def names(self) -> list[str]: ...

    def versions(self, name: str) -> list[ModelVersion]: ...

    def fetch(self, reference: Reference) -> Model: ...

    def delete(self, reference: Reference) -> None: ...

    def prune(self, name: str, keep_last: int) -> list[int]: ...

    def scores(self, name: str) -> list[Score]: ...

    def share(self, name: str, tenants: list[str]) -> None: ...

    def shared_with(self, name: str) -> list[str]: ...


class Backend(Protocol):
    @property
    def owner_pid(self) -> int | None:
        """The one process that can use it, or None if a forked child can too."""

    @property
    def env_modules(self) -> tuple[str, ...]:
        """The user's modules that its workers are known to have."""

    @property
    def sends_ids(self) -> bool:
        """Whether its workers are known to lack what this process has registered with Gymnasium."""

    @property
    def registry(self) -> ModelRegistry: ...

    def submit(self, spec: JobSpec, weights: Matrix | Reference | None) -> str:
        """Gives the job's id.

        A version replaces the spec's policy too. With neither weights nor lineages it is a dry
        run, which learns `num_params`.
        """

    def submit_and_linger(
        self, spec: JobSpec, weights: Matrix | Reference | None
    ) -> tuple[str, Ending | None]:
        """As `submit`, for a caller that will wait. A short job's ending may come with its id."""

    def wait(
        self, job_id: str, timeout: float | None, on_status: Callable[[JobStatus], None]
    ) -> Ending:
        """Until the job finishes or the time is up, with calls of `on_status` meanwhile."""

    def watch(self, job_id: str, on_end: OnEnd) -> None:
        """Call `on_end` once, when the job has finished. That takes no thread for each job."""

    def get_job(self, job_id: str) -> JobStatus: ...

    def stop(self, job_id: str) -> None: ...

    def cancel(self, job_id: str) -> JobStatus: ...

    def jobs(self, limit: int) -> list[JobStatus]: ...

    def status(self) -> FleetStatus: ...

    def usage(self, since: datetime | None, until: datetime | None) -> list[Usage]: ...

    def history(self, query: HistoryQuery) -> list[JobSummary]: ...

    def close(self) -> None: ...
