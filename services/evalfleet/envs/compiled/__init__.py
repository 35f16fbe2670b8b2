"""Environments whose dynamics are compiled, or call a native simulator."""
