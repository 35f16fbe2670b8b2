"""Experiment configs: our own, and the two dialects of NeuroEvolution-CTRNN."""

from evalfleet.evolve.config.experiment import Experiment

__all__ = ["Experiment"]
