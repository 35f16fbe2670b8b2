"""The software that decides an evaluator's numbers, as one line of text with an id before it."""

import hashlib
from collections.abc import Iterable

# The id of the first release's evaluators, which state none.
UNSTATED = "unstated"


def described(parts: Iterable[str]) -> str:
    text = ", ".join(parts)
    return f"{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:12]}: {text}"


def id_of(software: str) -> str:
    return software.partition(":")[0] or UNSTATED


def tag(device: str, software: str) -> str:
    """Schedulers of every release keep a job to one device, so the id travels as part of that."""
    return f"{device}-{id_of(software)}" if id_of(software) != UNSTATED else device


def from_tag(tagged: str) -> tuple[str, str]:
    """The device, and the software's id if there is one."""
    device, _, software_id = tagged.partition("-")
    return device, software_id
