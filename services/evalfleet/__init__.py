"""Scores policies on Gymnasium environments: fast, and the same numbers whatever fails."""

from evalfleet.client import Fleet, Job, connect, local
from evalfleet.core.atari import Atari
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
from evalfleet.policies import (
    CNN,
    CTRNN,
    GRU,
    LSTM,
    MLP,
    Elman,
    Mask,
    TorchModule,
    load_row,
    register_module,
    to_row,
)

__all__ = [
    "CNN",
    "CTRNN",
    "GRU",
    "LSTM",
    "MLP",
    "AccessDeniedError",
    "Atari",
    "ConfigurationError",
    "DeadlineExceededError",
    "Elman",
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
    "TorchModule",
    "UnavailableError",
    "connect",
    "load_row",
    "local",
    "register_module",
    "to_row",
]
