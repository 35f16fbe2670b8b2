"""The stateless gRPC server: it validates jobs, plans their tasks and commits their results."""

from evalfleet.scheduler.access import Access
from evalfleet.scheduler.server import Scheduler, SchedulerConfig

__all__ = ["Access", "Scheduler", "SchedulerConfig"]
