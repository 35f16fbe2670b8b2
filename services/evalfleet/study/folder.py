"""A study's folder: who may use it, and the scores that it keeps from one call to the next."""

import contextlib
import fcntl
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import IO

from evalfleet.importers.files import check_marker, replacing
from evalfleet.spec.errors import ConfigurationError
from evalfleet.study.rows import Episodes

FORMAT, FORMAT_VERSION = "evalfleet-study", 1
MARKER, SCORES = "study.json", "scores"
EPISODES, SUMMARY, REPORT = "episodes.csv", "summary.json", "report.html"


class Folder:
    """Each score is a file of its own, written whole as soon as its job ends."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def kept(self, key: str) -> Episodes | None:
        try:
            return Episodes(**json.loads(self._file_of(key).read_bytes()))
        except (OSError, ValueError, TypeError):  # A damaged score is simply played again.
            return None

    def keep(self, key: str, episodes: Episodes) -> None:
        with replacing(self._file_of(key)) as draft:
            draft.write_text(json.dumps(asdict(episodes)))

    def write(self, name: str, text: str) -> None:
        with replacing(self.path / name) as draft:
            draft.write_bytes(text.encode())

    def _file_of(self, key: str) -> Path:
        return self.path / SCORES / f"{key}.json"


@contextlib.contextmanager
def claim(path: Path) -> Iterator[Folder]:
    """Keep other processes out of the folder, and overwrite nothing that a study did not write.

    Raises:
        ConfigurationError: It is in use, cannot be written, or has another's file in the way.
        CheckpointError: It is the study of a later release.
    """
    with _open_marker(path) as marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)  # It ends with the process.
        except BlockingIOError:
            raise ConfigurationError(f"{path}: another study is running in it") from None
        marker.seek(0)
        if content := marker.read():
            check_marker(path / MARKER, content, FORMAT, FORMAT_VERSION)
        else:
            marker.write(json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION}))
            marker.flush()
        (path / SCORES).mkdir(exist_ok=True)
        yield Folder(path)


def _open_marker(path: Path) -> IO[str]:
    try:
        path.mkdir(parents=True, exist_ok=True)
        for name in () if (path / MARKER).exists() else (EPISODES, SUMMARY, REPORT, SCORES):
            if (path / name).exists():
                raise ConfigurationError(
                    f"{path}: expected a study's folder or one with no {name!r}, got one that has "
                    "it. Choose another"
                )
        return (path / MARKER).open("a+", errors="replace")
    except OSError as error:
        raise ConfigurationError(f"{path}: cannot keep a study there: {error.strerror}") from None
