"""A pod: it claims tasks, feeds its workers, renews its leases and reports."""

from evalfleet.evaluator.evaluator import Evaluator, EvaluatorConfig

__all__ = ["Evaluator", "EvaluatorConfig"]
