"""The content of the files that an environment's arguments name."""

import contextlib
import hashlib
import os
import re
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

import gymnasium

# This is asked at every task, so a larger file counts by its size and its times.
MOST_HASHED_BYTES = 2**20
MOST_FILES = 1000

# Where MuJoCo's tasks look for a relative name.
_ASSETS = Path(gymnasium.__file__).parent / "envs/mujoco/assets"
# How MuJoCo's and URDF's models name their parts, and the folders that hold those.
_XML_FILE = re.compile(rb"""\bfile\w*\s*=\s*["']([^"']+)""")
_XML_FOLDER = re.compile(rb"""dir\s*=\s*["']([^"']+)""")


def possible_paths(arguments: object) -> list[Path]:
    """What each text among the arguments would name, if it were a file's name."""
    if isinstance(arguments, Mapping | list | tuple):
        items = arguments.values() if isinstance(arguments, Mapping) else arguments
        return [*dict.fromkeys(path for item in items for path in possible_paths(item))]
    is_text = isinstance(arguments, str | Path) and arguments
    return [Path(os.path.expanduser(str(arguments))), _ASSETS / str(arguments)] if is_text else []


def fingerprint(paths: list[Path]) -> dict[Path, object]:
    """Changes with each file that is named, is in a named folder, or is named by a named model."""
    found: dict[Path, object] = {}
    for path in paths:
        _note(path, [path.parent], found)
    return found


def _note(path: Path, folders: list[Path], found: dict[Path, object]) -> None:
    with contextlib.suppress(OSError, ValueError):  # Most texts are no file's name.
        if path.is_dir():
            for inner in islice(path.rglob("*"), MOST_FILES):
                found.setdefault(inner, inner.exists() and _times(inner))  # A link may be broken.
        elif path.is_file() and (path := path.resolve()) not in found:
            if path.stat().st_size > MOST_HASHED_BYTES:
                found[path] = _times(path)
                return
            found[path] = hashlib.sha256(content := path.read_bytes()).digest()
            if path.suffix.lower() in (".xml", ".urdf"):
                named = [folders[0] / os.fsdecode(name) for name in _XML_FOLDER.findall(content)]
                folders += named
                for name in _XML_FILE.findall(content):
                    for folder in (path.parent, *folders):
                        _note(folder / os.fsdecode(name), folders, found)


def _times(path: Path) -> object:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
