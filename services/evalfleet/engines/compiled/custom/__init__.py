"""The compiled forms that operators give their own environments, with `register_compiled`."""

from evalfleet.engines.compiled.custom.dynamics import dynamics_of

__all__ = ["dynamics_of"]
