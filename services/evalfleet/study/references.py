"""The two returns that put an environment's scores on a common scale."""

import json
import sys
from pathlib import Path
from typing import Any

from evalfleet.importers.files import reading
from evalfleet.spec import checks

References = dict[str, tuple[float, float]]

_EXAMPLE = '{"Hopper-v4": {"random": 20, "reference": 3200}}'
_FIELDS = ("random", "reference")


def read(path: Path) -> References:
    """For each environment, the returns that count as 0 and as 1. Raises CheckpointError."""
    with reading(path, expected := f"JSON such as {_EXAMPLE}"):
        document = json.loads(path.read_bytes(), object_pairs_hook=_each_once)
        if not isinstance(document, dict):
            raise checks.invalid("the file", expected, document)
        return {env: _pair(env, entry) for env, entry in document.items()}


def _each_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise checks.invalid(repeated[0], "one entry", names.count(repeated[0]))
    return dict(pairs)


def _pair(env: str, entry: object) -> tuple[float, float]:
    if not isinstance(entry, dict) or entry.keys() != set(_FIELDS):
        raise checks.invalid(env, 'the numbers "random" and "reference"', entry)
    most = sys.float_info.max
    random, reference = (checks.number(f"{env}.{f}", entry[f], -most, most) for f in _FIELDS)
    if reference <= random:
        raise checks.invalid(f"{env}.reference", f"more than random, {random:g}", reference)
    return random, reference
