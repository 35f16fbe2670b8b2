"""A state as one file: NumPy's archive of its arrays, with the rest as JSON. It holds no pickle."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from evalfleet.evolve.optimiser import State
from evalfleet.importers.files import check_version, reading, replacing
from evalfleet.spec import checks

FORMAT_VERSION = 1


def save(path: Path, state: State) -> None:
    """Replaces the file in one step. Raises CheckpointError."""
    arrays: dict[str, Any] = {}

    def set_aside(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        name = str(len(arrays))
        if isinstance(value, bytes):
            arrays[name] = np.frombuffer(value, np.uint8)
            return {"$bytes": name}
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise checks.invalid("state", "JSON values, bytes and arrays of numbers", value)
        arrays[name] = value
        return {"$array": name}

    text = json.dumps(state, default=set_aside).encode()
    arrays |= {"format_version": FORMAT_VERSION, "state": np.frombuffer(text, np.uint8)}
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def load(path: Path) -> State:
    """Raises CheckpointError."""
    with (
        reading(path, "a checkpoint"),
        path.open("rb") as file,
        np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays,
    ):
        check_version(arrays["format_version"].item(), FORMAT_VERSION)

        def put_back(value: dict[str, Any]) -> object:
            if "$bytes" in value:
                return arrays[value["$bytes"]].tobytes()
            return arrays[value["$array"]] if "$array" in value else value

        return dict(json.loads(arrays["state"].tobytes(), object_hook=put_back))
