"""A run's folder: who may use it, and the files that say which run it holds."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from evalfleet.importers.files import check_marker, reading, replacing
from evalfleet.spec.errors import ConfigurationError

FORMAT, FORMAT_VERSION = "evalfleet-run", 1
MARKER, CONFIG, LOG, CHECKPOINT = "run.json", "config.json", "log.jsonl", "checkpoint.npz"
HALL_OF_FAME, BEST, TEST, PLOT = "hall_of_fame", "best.safetensors", "test.json", "fitness.png"
ELITES, ELITES_PLOT = "archive.npz", "archive.png"

# No generation's outcome depends on these, so they may change when a run is resumed.
_FREE = (
    *("generations", "checkpoint_every", "stop.fitness", "stop.steps", "stop.seconds"),
    *("start.path", "options.pool", "options.priority", "options.max_batch"),
)
_DRAFTS = "." + "[0-9a-f]" * 16 + ".*"


@contextlib.contextmanager
def claim(folder: Path, config: Mapping[str, Any]) -> Iterator[None]:
    """Keep other processes out of a folder that is new, empty or this run's own.

    Raises:
        ConfigurationError: It holds something else, or is in use.
    """
    with _open_marker(folder) as marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)  # It ends with the process.
        except BlockingIOError:
            raise ConfigurationError(f"{folder}: another process is running in it") from None
        marker.seek(0)
        if content := marker.read():
            check_marker(folder / MARKER, content, FORMAT, FORMAT_VERSION)
        else:
            marker.write(to_json({"format": FORMAT, "format_version": FORMAT_VERSION}))
            sync(marker)
        log = folder / LOG
        if (folder / CHECKPOINT).exists() or (log.exists() and log.stat().st_size):
            _check_same_run(folder, config)
        for draft in [*folder.glob(_DRAFTS), *folder.glob(f"{HALL_OF_FAME}/{_DRAFTS}")]:
            draft.unlink()
        yield


def stored_config(folder: Path) -> dict[str, Any] | None:
    """That of the run in it. `claim` says what is wrong with one that cannot be read."""
    try:
        return dict(json.loads((folder / CONFIG).read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def difference(stored: Mapping[str, Any], config: Mapping[str, Any]) -> str | None:
    """The first that makes another run of them."""
    theirs, ours = dict(_leaves(stored)), dict(_leaves(json.loads(to_json(config))))
    for key in ours | theirs:
        # A setting that is newer than the run is off by default. Options have no defaults.
        is_unused = key not in theirs and not ours[key] and not key.startswith("options.")
        if key not in _FREE and not is_unused and ours.get(key) != theirs.get(key):
            return f"{key} is {json.dumps(theirs.get(key))}, not {json.dumps(ours.get(key))}"
    return None


def to_json(value: object, indent: int | None = None) -> bytes:
    """JSON has no infinity and no NaN, so they become null."""
    strict = json.loads(json.dumps(value), parse_constant=lambda _: None)
    return json.dumps(strict, indent=indent).encode() + b"\n"


def write_json(path: Path, value: object) -> None:
    with replacing(path) as draft:
        draft.write_bytes(to_json(value, indent=2))


def sync(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def _open_marker(folder: Path) -> IO[bytes]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if (names := os.listdir(folder)) and MARKER not in names:
            raise ConfigurationError(
                f"{folder}: expected a new folder, an empty one or a run's, got one that holds "
                f"{min(names)!r}. Choose another"
            )
        return (folder / MARKER).open("ab+")
    except OSError as error:
        raise ConfigurationError(f"{folder}: cannot keep a run there: {error.strerror}") from None


def _check_same_run(folder: Path, config: Mapping[str, Any]) -> None:
    with reading(folder / CONFIG, "the run's config"):
        differs = difference(json.loads((folder / CONFIG).read_bytes()), config)
    if differs:
        raise ConfigurationError(
            f"{folder}: it holds another run, whose {differs}. Choose another folder"
        )


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
