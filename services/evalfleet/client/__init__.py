"""`local()` and `connect()`: one interface over two back ends."""

from evalfleet.client.fleet import Fleet, connect, local
from evalfleet.client.job import Job

__all__ = ["Fleet", "Job", "connect", "local"]
