"""Neuroevolution on a fleet: optimisers, and runs that can be stopped and resumed."""

from evalfleet.evolve.optimiser import Optimiser

__all__ = ["Optimiser"]
