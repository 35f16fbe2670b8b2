"""Opens a job's code, which runs it. Only a worker may call this."""

import functools
import importlib
import io
import json
import pickle
import sys
import traceback
import zipfile
from pathlib import Path
from typing import Any

from evalfleet.code import classes, libraries
from evalfleet.code.classes import Classes
from evalfleet.spec.code import Code, Library
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.report import TRACEBACK

MOST_FRAMES = 12
_OURS = str(Path(__file__).parent.parent)


class Pickles:
    """What `packing.pack` made."""

    def __init__(self, code: Code) -> None:
        self._pickles: list[tuple[bytes, list[int]]]
        self._pickles, self._buffers = pickle.loads(code.data)

    def __len__(self) -> int:
        return len(self._pickles)

    def fresh(self, place: int = 0, shared: Classes | None = None) -> Any:
        return self.fresh_with_classes(place, shared)[0]

    def fresh_with_classes(
        self, place: int = 0, shared: Classes | None = None
    ) -> tuple[Any, Classes]:
        """A copy that uses the `shared` classes, and the other classes that were made for it."""
        pickled, buffers = self._pickles[place]
        try:
            with classes.sharing(shared or {}) as made:
                own = [bytearray(self._buffers[buffer]) for buffer in buffers]
                return pickle.loads(pickled, buffers=own), made
        except ModuleNotFoundError as error:
            error.add_note("If that module is yours, name it in env_modules.")
            raise

    def shares_classes(self, place: int, shared: Classes) -> bool:
        return any(class_id.encode() in self._pickles[place][0] for class_id in shared)


@functools.lru_cache(256)
def require(library: Library) -> None:
    """Import it, so that no episode is charged for that. Raises InvalidJobError if it differs."""
    name, theirs = library.name, library.version
    if name == libraries.PYTHON.name:
        name, ours = "Python", libraries.PYTHON.version
    else:
        try:
            importlib.import_module(name)
        except Exception as error:
            raise InvalidJobError(
                f"the job's code needs {name}. The client has {name} {theirs}, and the evaluator "
                f"cannot import it: {type(error).__name__}: {error}"
            ) from None
        ours = libraries.version_of(name)
    if ours and theirs and ours != theirs:
        raise InvalidJobError(
            f"the job's code needs the same {name} on both sides. The client has {name} {theirs}, "
            f"and the evaluator has {name} {ours}"
        )


def import_modules(code: Code, folder: str) -> None:
    """What `modules.Modules` packed. It takes the place of any module of the same name."""
    with zipfile.ZipFile(io.BytesIO(code.data)) as archive:
        archive.extractall(folder)
        names: list[str] = json.loads(archive.comment)
    packages = {*map(libraries.package_of, names)}
    for loaded in [name for name in sys.modules if libraries.package_of(name) in packages]:
        del sys.modules[loaded]
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    for name in names:
        try:
            importlib.import_module(name)
        except (Exception, SystemExit) as error:
            text = f"env_modules: {name!r} could not be imported: {with_traceback(error)}"
            raise InvalidJobError(text) from None


def with_traceback(error: BaseException) -> str:
    """The error, and then the frames of the user's code that led to it."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((_OURS, "<frozen importlib"))
    ]
    if len(frames) > MOST_FRAMES:  # The first are the user's own, and the last raised.
        frames = frames[: MOST_FRAMES // 2] + frames[-MOST_FRAMES // 2 :]
    notes = "".join(f" {note}" for note in getattr(error, "__notes__", ()))
    text = f"{type(error).__name__}: {error}"[:800] + notes
    return text + TRACEBACK + "".join(traceback.format_list(frames)).rstrip() if frames else text
