"""How a job, or the whole fleet, is doing."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from evalfleet.spec.errors import (
    DeadlineExceededError,
    EvalfleetError,
    InvalidJobError,
    JobCancelledError,
    JobNotFoundError,
    ResultTimeoutError,
)

State = Literal["queued", "running", "done", "invalid", "cancelled", "overdue"]

MORE_URGENT = "waiting behind more urgent work"


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    """A job at one moment.

    Attributes:
        state: `"queued"` until a task has been reported, and then `"running"`. It ends as `"done"`,
            `"invalid"`, `"cancelled"` or `"overdue"`.
        message: Why it waits, why it has failed, or why episodes of it have.
        software: What runs it, as in `Result.software`.
        warning: What its owner should know, such as that a compiled form was found to differ.
        fallback: Why a faster engine did not apply, if one did not.
        spaces_json: The environment's spaces, if it is a dry run that asked for them.
    """

    id: str
    state: State
    env: str
    pool: str
    priority: str
    create_time: datetime
    model: str = ""
    candidates: int = 0
    num_params: int = 0
    episodes_total: int = 0
    episodes_done: int = 0
    episodes_failed: int = 0
    steps: int = 0
    engine: str = ""
    device: str = ""
    weights_digest: str = ""
    message: str = ""
    warning: str = ""
    fallback: str = ""
    spaces_json: str = field(default="", repr=False)
    software: str = field(default="", repr=False)

    @property
    def finished(self) -> bool:
        return self.state not in ("queued", "running")


@dataclass(frozen=True, kw_only=True)
class EvaluatorStatus:
    id: str
    host: str = ""
    pools: tuple[str, ...] = ()
    workers: int = 0
    tasks: int = 0
    software: str = ""


@dataclass(frozen=True, kw_only=True)
class PoolStatus:
    """A pool's capacity, backlog and running totals.

    Attributes:
        episodes: All that are not done, whether in a task yet or not.
        work_seconds: The worker-seconds that those should take, as far as is known.
        wait_seconds: The age of the oldest waiting task.
        tasks_stalled: The running tasks whose worker has not finished a step for long.
        episodes_done, episodes_failed, steps, retries: Totals, which an idle pool forgets.
    """

    name: str
    workers: int = 0
    jobs: int = 0
    episodes: int = 0
    tasks_waiting: int = 0
    tasks_running: int = 0
    work_seconds: float = 0.0
    wait_seconds: float = 0.0
    episodes_done: int = 0
    episodes_failed: int = 0
    steps: int = 0
    retries: int = 0
    tasks_stalled: int = 0


@dataclass(frozen=True, kw_only=True)
class FleetStatus:
    evaluators: tuple[EvaluatorStatus, ...] = ()
    pools: tuple[PoolStatus, ...] = ()
    redis_memory: int = 0
    redis_memory_limit: int = 0


def about_failures(state: str, failed: int, cause: str) -> str:
    """The message of a job that is done, given the cause of one of its failed episodes."""
    if state != "done" or not cause:
        return ""
    return (
        f"{failed:,} episodes failed, such as: {cause}"
        if failed > 1
        else f"1 episode failed: {cause}"
    )


def why_no_result(status: JobStatus) -> EvalfleetError:
    """The error for asking a job that is not done for its result."""
    progress = f"{status.episodes_done} of {status.episodes_total} episodes"
    why = f": {status.message}" if status.message else ""
    match status.state:
        case "invalid":
            return InvalidJobError(status.message)
        case "cancelled":
            return JobCancelledError(f"job {status.id} was cancelled after {progress}{why}")
        case "overdue":
            return DeadlineExceededError(f"job {status.id} passed its deadline after {progress}")
        case _:
            return ResultTimeoutError(f"job {status.id} has finished only {progress}{why}")


def no_such_job(job_id: str) -> JobNotFoundError:
    return JobNotFoundError(
        f"there is no job {job_id!r:.80}: it never existed, has expired, or was lost with its store"
    )
