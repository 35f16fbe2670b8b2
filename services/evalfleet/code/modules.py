"""Packs the modules that `connect(env_modules=)` names. Equal files make equal bytes."""

import ast
import contextlib
import io
import json
import os
import sys
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from evalfleet.code import libraries
from evalfleet.spec import checks, limits
from evalfleet.spec.code import Code
from evalfleet.spec.errors import ConfigurationError, InvalidJobError


class Modules:
    """A module's file, or the whole package that it is in. Raises ConfigurationError."""

    def __init__(self, names: Sequence[str]) -> None:
        try:
            self.names = checks.module_names("env_modules", names)
            self._places = {
                package: _places_of(package) for package in map(libraries.package_of, names)
            }
        except InvalidJobError as error:
            raise ConfigurationError(str(error)) from None
        self._packed: tuple[object, Code] | None = None

    def pack(self) -> Code:
        """As the files are now. It is a zip archive, whose comment lists the names to import."""
        try:
            files = dict(sorted(self._files()))
            statuses = [file.stat() for file in files.values()]
            if (size := sum(status.st_size for status in statuses)) > limits.MODULE_BYTES:
                raise checks.invalid("env_modules", f"at most {limits.MODULE_BYTES:,} bytes", size)
            times = [*files], [(one.st_size, one.st_mtime_ns, one.st_ctime_ns) for one in statuses]
            if not self._packed or self._packed[0] != times:
                self._packed = times, self._archive(files)
        except OSError as error:
            raise InvalidJobError(f"env_modules: a file could not be read: {error}") from None
        return self._packed[1]

    def _files(self) -> Iterator[tuple[str, Path]]:
        for package, places in self._places.items():
            for place in places:
                if not place.is_dir():
                    yield place.name, place
                for folder, inner, names in os.walk(place, followlinks=True):
                    inner[:] = filter(_is_wanted, inner)
                    for file in (Path(folder, name) for name in names if _is_wanted(name)):
                        if file.is_file():
                            yield (package / file.relative_to(place)).as_posix(), file

    def _archive(self, files: dict[str, Path]) -> Code:
        packed, imported = io.BytesIO(), set[str]()
        first_run = {
            "/".join(name.split(".")[: depth + 1]) + ending
            for name in self.names
            for depth in range(name.count(".") + 1)
            for ending in (".py", "/__init__.py")
        }
        with zipfile.ZipFile(packed, "w") as archive:
            archive.comment = json.dumps(self.names).encode()
            for name, file in files.items():
                archive.writestr(zipfile.ZipInfo(name), content := file.read_bytes())
                imported.update(_imports(content) if name in first_run else ())
        others = {*map(libraries.package_of, imported)} - self._places.keys()
        return Code.of("env_modules", packed.getvalue(), libraries.used_by(others))


def _places_of(package: str) -> list[Path]:
    is_shared = package in sys.stdlib_module_names or package == "evalfleet"
    if is_shared or not (places := libraries.places_of(package)):
        raise checks.invalid("env_modules", "a module of yours that Python finds here", package)
    return [place.absolute() for place in places]


def _is_wanted(name: str) -> bool:
    return name != "__pycache__" and not name.startswith(".")


def _imports(source: bytes) -> Iterator[str]:
    """Those that a module makes whatever happens. One under `try` or `if` may be optional."""
    with contextlib.suppress(SyntaxError, ValueError):  # The worker that imports it says so.
        for statement in ast.parse(source).body:
            if isinstance(statement, ast.Import):
                yield from (alias.name for alias in statement.names)
            elif isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
                yield statement.module
