"""Kills and freezes every part of a cluster, in a seeded order, while jobs run through it."""
