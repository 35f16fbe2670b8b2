"""`local()` and `connect()`: one interface over two back ends."""

from evalfleet.client.async_fleet import AsyncFleet
from evalfleet.client.async_job import AsyncJob
from evalfleet.client.async_models import AsyncModels
from evalfleet.client.fleet import Fleet, connect, local
from evalfleet.client.job import Job, as_completed
from evalfleet.client.models import Models

__all__ = [
    "AsyncFleet",
    "AsyncJob",
    "AsyncModels",
    "Fleet",
    "Job",
    "Models",
    "as_completed",
    "connect",
    "local",
]
