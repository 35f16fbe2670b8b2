"""Populations that travel as seeds, and their way back to weights."""

from evalfleet.populations.population import Population, noise

__all__ = ["Population", "noise"]
