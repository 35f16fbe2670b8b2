"""Scores policies on Gymnasium environments: fast, and the same numbers whatever fails."""

from evalfleet.client import Fleet, Job, connect, local
from evalfleet.core.errors import (
    AccessDeniedError,
    ConfigurationError,
    DeadlineExceededError,
    EvalfleetError,
    EvaluationError,
    FleetFullError,
    InvalidJobError,
    JobCancelledError,
    JobNotFoundError,
    ResultTimeoutError,
    UnavailableError,
)
from evalfleet.core.result import Result
from evalfleet.core.status import FleetStatus, JobStatus
from evalfleet.policies import CTRNN, MLP, Mask

__all__ = [
    "CTRNN",
    "MLP",
    "AccessDeniedError",
    "ConfigurationError",
    "DeadlineExceededError",
    "EvalfleetError",
    "EvaluationError",
    "Fleet",
    "FleetFullError",
    "FleetStatus",
    "InvalidJobError",
    "Job",
    "JobCancelledError",
    "JobNotFoundError",
    "JobStatus",
    "Mask",
    "Result",
    "ResultTimeoutError",
    "UnavailableError",
    "connect",
    "local",
]
