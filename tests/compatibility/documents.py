"""Results and other values as JSON, and the comparison of an old document with a new one."""

import dataclasses
import json
import math
import zlib
from collections.abc import Mapping
from datetime import datetime

import numpy as np

import evalfleet as ef

# Another processor or release of a library may round differently. Short episodes keep that small.
TOLERANCE = 1e-4


def plain(value):
    if isinstance(value, ef.Bookmark):
        actions = np.frombuffer(value.actions and zlib.decompress(value.actions), "<f8")
        memories = [np.frombuffer(memory, "<f4") for memory in value.memories]
        return plain({"seed": value.seed, "actions": actions, "memories": memories})
    if dataclasses.is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray):
        return {str(value.dtype): value.tolist()}
    return value.isoformat() if isinstance(value, datetime) else value


def differences(old, new, tolerance=0.0, path=""):
    """A line for each value of `old` that `new` lacks or has changed. `new` may have more keys.

    With no tolerance, floats must have the same bits.
    """
    if isinstance(old, dict) and isinstance(new, dict):
        lines = [f"{path}/{key}: missing" for key in old if key not in new]
        places = [key for key in old if key in new]
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        lines, places = [], range(len(old))
    else:
        is_same = json.dumps(old) == json.dumps(new) or _are_close(old, new, tolerance)
        return [] if is_same else [f"{path}: was {old!r:.200}, is {new!r:.200}"]
    for place in places:
        lines += differences(old[place], new[place], tolerance, f"{path}/{place}")
    return lines


def _are_close(old, new, tolerance):
    if not (tolerance and isinstance(old, float) and isinstance(new, float)):
        return False
    return math.isclose(old, new, rel_tol=tolerance, abs_tol=tolerance)


def write(path, document):
    """A line for each key, which keeps the file small and still lets `grep` find an entry."""
    lines = [
        f"{json.dumps(key)}: {json.dumps(value, separators=(',', ':'))}"
        for key, value in plain(document).items()
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def read(path):
    return json.loads(path.read_text())
