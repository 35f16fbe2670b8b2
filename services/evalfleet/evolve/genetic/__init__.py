"""The truncation GA, and its ways of scoring: in pairs, by stints, with an inheritance."""

from evalfleet.evolve.genetic.trials import Trials
from evalfleet.evolve.genetic.truncation import TruncationGA

__all__ = ["Trials", "TruncationGA"]
