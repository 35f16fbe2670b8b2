"""The back end with no server: the same planner, workers and assembly, in this process."""

from evalfleet.client.embedded.backend import Embedded

__all__ = ["Embedded"]
