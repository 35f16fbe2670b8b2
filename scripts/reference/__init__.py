"""Generates the pages of docs/reference that follow from the code, the protos and the chart."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
