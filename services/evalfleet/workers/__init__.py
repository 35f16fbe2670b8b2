"""Supervised child processes that run batches, and are replaced when they fail."""

from evalfleet.workers.pool import Ending, Order, WorkerPool
from evalfleet.workers.worker import Abandoned, WorkerConfig

__all__ = ["Abandoned", "Ending", "Order", "WorkerConfig", "WorkerPool"]
