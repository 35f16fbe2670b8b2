"""Supervised child processes that run batches, and are replaced when they fail."""

from evalfleet.workers.pool import Order, WorkerPool
from evalfleet.workers.worker import Abandoned, WorkerConfig

__all__ = ["Abandoned", "Order", "WorkerConfig", "WorkerPool"]
