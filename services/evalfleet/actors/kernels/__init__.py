"""The compiled forward passes, which both loops call."""
