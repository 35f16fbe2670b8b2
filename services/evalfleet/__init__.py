"""Scores policies on Gymnasium environments: fast, and the same numbers whatever fails."""

from evalfleet.analysis.aggregates import (
    Estimate,
    Profile,
    aggregate,
    performance_profile,
    probability_of_improvement,
)
from evalfleet.analysis.racing import Race
from evalfleet.analysis.scores import Score
from evalfleet.analysis.statistics import Comparison, Summary, compare, summarize
from evalfleet.client import (
    AsyncFleet,
    AsyncJob,
    AsyncModels,
    Fleet,
    Job,
    Models,
    as_completed,
    connect,
    local,
)
from evalfleet.envs.compiled.custom.registration import register_compiled
from evalfleet.envs.wrapper_registry import register_wrapper
from evalfleet.importers import load, load_model, load_sb3, save_model
from evalfleet.importers.onnx_export import save_onnx
from evalfleet.policies import (
    CNN,
    CTRNN,
    GRU,
    LSTM,
    MLP,
    Chain,
    Compiled,
    Contextual,
    Conv,
    Custom,
    Dense,
    Elman,
    Gaussian,
    Mask,
    MaxPool,
    Normalized,
    Recurrent,
    Rescale,
    Team,
    TorchModule,
    forward,
    load_row,
    register_module,
    to_row,
)
from evalfleet.policies.team import Member
from evalfleet.populations import Population, noise
from evalfleet.spec.accounts import JobSummary, Usage
from evalfleet.spec.agent import TrainedAgent
from evalfleet.spec.atari import Atari
from evalfleet.spec.behaviour import Behaviour
from evalfleet.spec.bookmark import Bookmark
from evalfleet.spec.environment import PerCandidate, PerEpisode
from evalfleet.spec.errors import (
    AccessDeniedError,
    CheckpointError,
    ConfigurationError,
    DeadlineExceededError,
    EvalfleetError,
    FleetFullError,
    InvalidJobError,
    JobCancelledError,
    JobNotFoundError,
    ModelNotFoundError,
    ResultTimeoutError,
    UnavailableError,
)
from evalfleet.spec.models import Model, ModelVersion
from evalfleet.spec.moments import Moments
from evalfleet.spec.options import Options
from evalfleet.spec.policy import Policy
from evalfleet.spec.result import EvaluationError, Failure, Result
from evalfleet.spec.samples import Samples
from evalfleet.spec.spaces import Spaces
from evalfleet.spec.status import EvaluatorStatus, FleetStatus, JobStatus, PoolStatus
from evalfleet.training import BackgroundScorer, Evaluation

__all__ = [
    "CNN",
    "CTRNN",
    "GRU",
    "LSTM",
    "MLP",
    "AccessDeniedError",
    "AsyncFleet",
    "AsyncJob",
    "AsyncModels",
    "Atari",
    "BackgroundScorer",
    "Behaviour",
    "Bookmark",
    "Chain",
    "CheckpointError",
    "Comparison",
    "Compiled",
    "ConfigurationError",
    "Contextual",
    "Conv",
    "Custom",
    "DeadlineExceededError",
    "Dense",
    "Elman",
    "Estimate",
    "EvalfleetError",
    "Evaluation",
    "EvaluationError",
    "EvaluatorStatus",
    "Failure",
    "Fleet",
    "FleetFullError",
    "FleetStatus",
    "Gaussian",
    "InvalidJobError",
    "Job",
    "JobCancelledError",
    "JobNotFoundError",
    "JobStatus",
    "JobSummary",
    "Mask",
    "MaxPool",
    "Member",
    "Model",
    "ModelNotFoundError",
    "ModelVersion",
    "Models",
    "Moments",
    "Normalized",
    "Options",
    "PerCandidate",
    "PerEpisode",
    "Policy",
    "PoolStatus",
    "Population",
    "Profile",
    "Race",
    "Recurrent",
    "Rescale",
    "Result",
    "ResultTimeoutError",
    "Samples",
    "Score",
    "Spaces",
    "Summary",
    "Team",
    "TorchModule",
    "TrainedAgent",
    "UnavailableError",
    "Usage",
    "aggregate",
    "as_completed",
    "compare",
    "connect",
    "forward",
    "load",
    "load_model",
    "load_row",
    "load_sb3",
    "local",
    "noise",
    "performance_profile",
    "probability_of_improvement",
    "register_compiled",
    "register_module",
    "register_wrapper",
    "save_model",
    "save_onnx",
    "summarize",
    "to_row",
]
