"""What every reader and writer of a file shares."""

import contextlib
import json
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from evalfleet.spec import checks
from evalfleet.spec.errors import CheckpointError, EvalfleetError

File = str | os.PathLike[str]


def as_path(field: str, file: object) -> Path:
    if not isinstance(file, str | os.PathLike):
        raise checks.invalid(field, "the path of a file", file)
    return Path(file)


@contextlib.contextmanager
def reading(name: object, expected: str) -> Iterator[None]:
    """Turns whatever a damaged file does to its parser into a CheckpointError that names it."""
    try:
        yield
    except EvalfleetError as error:
        raise CheckpointError(f"{name}: {error}") from error.__cause__
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise CheckpointError(f"{name}: {error.strerror}") from error
        raise CheckpointError(
            f"{name}: expected {expected}, got a file that is damaged, cut short or of another "
            f"kind ({type(error).__name__}: {error!s:.200})"
        ) from error


def check_version(version: object, known: int | str) -> None:
    if version != known:
        expected = f"{known!r} (a later one needs a later evalfleet)"
        raise checks.invalid("format_version", expected, version)


def check_marker(path: Path, content: str | bytes, kind: str, version: int) -> None:
    """Of the file that says what a folder holds. `kind` is its format, such as "evalfleet-run"."""
    expected = f"the mark of an {kind.replace('-', ' ')}"
    with reading(path, expected):
        found = json.loads(content)
        if found.get("format") != kind:
            raise CheckpointError(f"expected {expected}. Choose another folder")
        check_version(found.get("format_version"), version)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to write, which becomes `path` only once it is whole."""
    draft = path.with_name(f".{secrets.token_hex(8)}{path.suffix}")
    try:
        draft.touch(exist_ok=False)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise CheckpointError(f"{path}: cannot write it: {error.strerror or error}") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
