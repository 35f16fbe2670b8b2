"""Policy and dynamics in one Numba loop that runs whole episodes."""

from evalfleet.engines.compiled.catalogue import covers
from evalfleet.engines.compiled.engine import CompiledEngine, unmodelled

__all__ = ["CompiledEngine", "covers", "unmodelled"]
