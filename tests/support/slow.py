"""The list of slow tests."""

from pathlib import Path

TESTS = Path(__file__).parents[1]


def slow_entries():
    """Each line of `slow.txt` as a path and a test function's name, which may be empty."""
    lines = (TESTS / "slow.txt").read_text().splitlines()
    parts = [line.partition("::") for line in lines if line and not line.startswith("#")]
    return [(TESTS / path, name) for path, _, name in parts]
