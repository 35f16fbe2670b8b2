"""The workloads' policies in NumPy, for the peers. They share no code with evalfleet."""
