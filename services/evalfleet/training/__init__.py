"""Scores a policy while it is trained, whatever trains it."""

from evalfleet.training.evaluation import Evaluation
from evalfleet.training.scorer import BackgroundScorer

__all__ = ["BackgroundScorer", "Evaluation"]
