"""Actors that are called with one observation at a time, as the environment gives it."""
