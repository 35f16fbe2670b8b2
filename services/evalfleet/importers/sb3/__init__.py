"""Stable-Baselines3's checkpoints."""

from evalfleet.importers.sb3.archive import load_sb3
from evalfleet.importers.sb3.conversion import DATA_FIELDS, convert_live

__all__ = ["DATA_FIELDS", "convert_live", "load_sb3"]
