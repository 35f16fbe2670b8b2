"""The speeds that the service is meant to reach, as ratios to a peer in the same run."""

from typing import NamedTuple


class Target(NamedTuple):
    workload: str
    peer: str
    ratio: float
    subject: str = "service"


TARGETS = (
    Target("pendulum", "gymnax", 2.0),
    Target("hopper", "pool", 1.3),
    Target("any-env", "pool", 1.2),
    Target("any-env", "evotorch", 1.5, subject="service_torch"),
    Target("checkpoint", "sb3", 40.0),
)
