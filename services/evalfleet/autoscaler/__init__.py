"""Sizes each pool's Deployment from its backlog. It needs the `kubernetes` extra."""

from evalfleet.autoscaler.autoscaler import Autoscaler
from evalfleet.autoscaler.deployments import Deployments
from evalfleet.autoscaler.pools import Pool, read_pools
from evalfleet.autoscaler.sizing import Pace

__all__ = ["Autoscaler", "Deployments", "Pace", "Pool", "read_pools"]
