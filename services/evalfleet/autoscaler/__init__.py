"""Sizes each pool's Deployment from its backlog. It needs the `kubernetes` extra."""

from evalfleet.autoscaler.autoscaler import Autoscaler
from evalfleet.autoscaler.deployments import Deployments
from evalfleet.autoscaler.pools import Pool, read_pools
from evalfleet.autoscaler.sizing import ScalingTimes

__all__ = ["Autoscaler", "Deployments", "Pool", "ScalingTimes", "read_pools"]
