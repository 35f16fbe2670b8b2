"""Stable-Baselines3's checkpoints."""

from evalfleet.importers.sb3.archive import load_sb3, read_sb3

__all__ = ["load_sb3", "read_sb3"]
