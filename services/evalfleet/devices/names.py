"""Reads a `device` setting."""

import re

from evalfleet.spec import checks

# "simulated" runs a GPU's code on the CPU: torch in a shared process, and Numba's CUDA simulator.
_FORM = re.compile(r"(cuda|simulated)(?::(\d{1,3}(?:,(?:\1:)?\d{1,3})*))?")


def parse(device: object) -> tuple[str, tuple[int, ...]]:
    """The kind, and the indices that are named. None named means all there are."""
    if device == "cpu":
        return "cpu", ()
    if not isinstance(device, str) or not (match := _FORM.fullmatch(device)):
        raise checks.invalid("device", "'cpu', 'cuda', or some GPUs as in 'cuda:0,2'", device)
    return match[1], tuple(dict.fromkeys(map(int, re.findall(r"\d+", device))))
