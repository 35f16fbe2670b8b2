"""What kind of thing a path holds, so that a wrong one is named and not called damaged."""

import contextlib
import enum
import json
import zipfile
from pathlib import Path

from evalfleet.spec.errors import CheckpointError


class Kind(enum.StrEnum):
    """Each value ends the sentence "expected ..., got"."""

    FOLDER = "a folder"
    JSON = "JSON"
    LFS_POINTER = "a Git LFS pointer"
    NUMPY = "NumPy arrays"
    ONNX = "an ONNX model"
    PICKLE = "a pickle"
    RUN_LOG = "the log of an evolution run"
    SAFETENSORS = "a safetensors file"
    TEXT = "text"
    TORCH = "what torch.save writes"
    ZIP = "a zip archive"
    UNKNOWN = "a file of another kind"


_SAVE_MODEL = "Weights alone name no policy: write both with evalfleet.save_model."
_ADVICE = {
    Kind.LFS_POINTER: "Fetch the file with `git lfs pull`.",
    Kind.NUMPY: _SAVE_MODEL,
    Kind.TORCH: _SAVE_MODEL,
}
_BY_START = {
    b"\x93NUMPY": Kind.NUMPY,
    b"version https://git-lfs": Kind.LFS_POINTER,
    b'{"generation": ': Kind.RUN_LOG,
    **{bytes([0x80, protocol]): Kind.PICKLE for protocol in range(2, 6)},
}
# For a file whose first bytes do not tell.
_BY_SUFFIX = {".onnx": Kind.ONNX, ".safetensors": Kind.SAFETENSORS, ".zip": Kind.ZIP}
_START_BYTES, _FEWEST_BYTES = 64, 9


def kind_of(path: Path) -> Kind:
    """UNKNOWN for what cannot be read, and for a pipe, which could be read only once."""
    start = b""
    with contextlib.suppress(OSError):
        if path.is_dir():
            return Kind.FOLDER
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(_START_BYTES)
    if start.startswith(b"PK\3\4"):
        return _kind_of_archive(path)
    if start[4:9] == b"\0\0\0\0{":  # The header's length, and then the header
        return Kind.SAFETENSORS
    kind = _kind_of_start(start) if len(start) >= _FEWEST_BYTES else None
    return kind or _BY_SUFFIX.get(path.suffix.lower(), Kind.UNKNOWN)


def check_kind(path: Path, expected: str, *kinds: Kind) -> None:
    """Raise CheckpointError if it is known to be of another kind."""
    if (found := kind_of(path)) not in (*kinds, Kind.UNKNOWN):
        raise wrong_kind(path, expected, found)


def wrong_kind(path: Path, expected: str, found: Kind) -> CheckpointError:
    return CheckpointError(
        f"{path}: expected {expected}, got {found}. {_ADVICE.get(found, '')}".rstrip()
    )


def _kind_of_start(start: bytes) -> Kind | None:
    for opening, kind in _BY_START.items():
        if start.startswith(opening):
            return kind
    text = start.decode(json.detect_encoding(start), errors="replace")
    if text.lstrip().startswith(("{", "[")):
        return Kind.JSON
    return Kind.TEXT if text.isascii() and "".join(text.split()).isprintable() else None


def _kind_of_archive(path: Path) -> Kind:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            if archive.infolist()[0].header_offset:  # It is cut short, and this is one inside it.
                return Kind.ZIP
    except Exception:  # A damaged one raises whatever the library trips on. Its reader says so.
        return Kind.ZIP
    if any(name.endswith("/data.pkl") for name in names):
        return Kind.TORCH
    return Kind.NUMPY if all(name.endswith(".npy") for name in names) else Kind.ZIP
