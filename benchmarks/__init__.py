"""Times evalfleet against its peers. Run `python -m benchmarks` from the repository root."""
