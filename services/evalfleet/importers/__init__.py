"""Models to and from files. Nothing here runs code from a file, or needs torch."""

from evalfleet.importers.loading import load
from evalfleet.importers.model_file import load_model, save_model
from evalfleet.importers.sb3 import load_sb3

__all__ = ["load", "load_model", "load_sb3", "save_model"]
