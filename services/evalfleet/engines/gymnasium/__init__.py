"""Any registered environment, stepped in Python, with one compiled policy call for the batch."""

from evalfleet.engines.gymnasium.engine import GymnasiumEngine

__all__ = ["GymnasiumEngine"]
