"""`local()` and `connect()`: one interface over two back ends."""

from evalfleet.client.asynchronous import AsyncFleet, AsyncJob
from evalfleet.client.fleet import Fleet, connect, local
from evalfleet.client.job import Job, as_completed

__all__ = ["AsyncFleet", "AsyncJob", "Fleet", "Job", "as_completed", "connect", "local"]
