"""Supervised child processes that run batches, and are replaced when they fail."""

from evalfleet.workers.pool import Ending, WorkerPool, WorkItem
from evalfleet.workers.worker import Abandoned, Activity, WorkerConfig

__all__ = ["Abandoned", "Activity", "Ending", "WorkItem", "WorkerConfig", "WorkerPool"]
