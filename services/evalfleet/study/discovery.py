"""Finds the checkpoints under some paths."""

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from evalfleet.importers.loading import may_be_model
from evalfleet.importers.zoo.run import settings_folder
from evalfleet.spec.errors import CheckpointError
from evalfleet.study import names

_HALL_OF_FAME = "hall_of_fame"
_SKIPPED = ("__MACOSX", "__pycache__", "site-packages")
# A trainer writes the zip, then the replay buffer, and only then the statistics.
_COMPANIONS = re.compile(r"(vec.?norm|replay_buffer).*\.pkl$|^(args|config)\.yml$", re.IGNORECASE)


@dataclass(frozen=True)
class Checkpoint:
    """A file that may hold an agent.

    Attributes:
        root: The user's path that led to it.
        base: The folder that all the user's paths share.
        run_folder: That of the RL Zoo's or of `evolve` that it is in, if any.
        stamps: The size and times of this file, and of each that a trainer writes along with it.
    """

    path: Path
    root: Path
    base: Path
    run_folder: Path | None
    stamps: tuple[tuple[Path, object], ...]

    @property
    def name(self) -> str:
        return str(self.path.relative_to(self.base))

    def shortened(self, message: str) -> str:
        """A message of the loader's, with its paths written as names are."""
        message = message.removeprefix(f"{self.path}: ")
        return message.replace(f"{self.base}{os.sep}", "") if self.base.name else message

    def has_changed(self) -> bool:
        return any(_stamp(file) != stamp for file, stamp in self.stamps)


def find(roots: Sequence[Path]) -> list[Checkpoint]:
    """Each file once, however many paths lead to it. A file that the user names needs no suffix."""
    wholes = {root: Path(os.path.abspath(root)) for root in roots if os.path.exists(root)}
    folders = [path if path.is_dir() else path.parent for path in wholes.values()]
    base, seen = Path(os.path.commonpath(folders or [Path()])), set[str]()
    surroundings = cache(_Surroundings)
    found = []
    for root, whole in wholes.items():
        for path in _files(whole, seen):
            around = surroundings(path.parent)
            stamps = tuple((file, _stamp(file)) for file in (path, *around.companions_of(path)))
            found.append(Checkpoint(path, root, base, around.run_folder, stamps))
    return sorted(found, key=lambda checkpoint: _in_human_order(checkpoint.name))


class _Surroundings:
    """What a folder holds besides its checkpoints."""

    def __init__(self, folder: Path) -> None:
        files, settings = _listing(folder), None
        with contextlib.suppress(CheckpointError, OSError):  # Loading says so, in each row.
            settings = settings_folder(folder)
        inside = _listing(settings) if settings and settings != folder else []
        self.run_folder = folder if settings or folder / _HALL_OF_FAME in files else None
        if folder.name == _HALL_OF_FAME:
            self.run_folder = folder.parent
        self._by_step: dict[int | None, list[Path]] = {}
        for file in files + inside:
            if _COMPANIONS.search(file.name):
                self._by_step.setdefault(names.step_in(file.stem), []).append(file)

    def companions_of(self, path: Path) -> list[Path]:
        steps = dict.fromkeys([None, names.step_in(path.stem)] if path.suffix == ".zip" else [])
        return [file for step in steps for file in self._by_step.get(step, ())]


def _files(path: Path, seen: set[str], is_named: bool = True) -> Iterator[Path]:
    """A folder that cannot be read and a broken link are given too, to be rows with a reason."""
    if (real := os.path.realpath(path)) in seen:
        return
    if os.path.isdir(path):
        seen.add(real)
        if not os.access(path, os.R_OK | os.X_OK):
            yield path
        for inner in sorted(_listing(path), key=os.path.islink):  # A file's own name comes first.
            yield from _files(inner, seen, is_named=False)
    elif (is_named or may_be_model(path)) and (os.path.isfile(path) or not os.path.exists(path)):
        seen.add(real)
        yield path


def _listing(folder: Path) -> list[Path]:
    """Hidden files are drafts, and the forks that macOS leaves."""
    try:
        return sorted(p for p in folder.iterdir() if p.name[0] != "." and p.name not in _SKIPPED)
    except OSError:
        return []


def _stamp(path: Path) -> object:
    with contextlib.suppress(OSError):
        status = path.stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


def _in_human_order(name: str) -> list[object]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", name))]
