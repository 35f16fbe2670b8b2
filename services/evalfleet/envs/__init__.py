"""Where steps come from: a Python instance, a PettingZoo team, or compiled dynamics."""
