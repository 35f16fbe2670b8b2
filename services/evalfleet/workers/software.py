"""Imports a worker's `env_modules`, and describes the software that it then has."""

import contextlib
import hashlib
import os
import platform
import sys
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

import gymnasium
from llvmlite.binding import get_host_cpu_name

from evalfleet.code import libraries
from evalfleet.devices import names
from evalfleet.spec.software import described
from evalfleet.workers.worker import WorkerConfig, import_env_modules

# They count whenever they are installed, since a worker imports most only when a job needs them.
LIBRARIES = (
    *("numpy", "scipy", "numba", "llvmlite", "torch", "onnxruntime", "gymnasium", "pettingzoo"),
    *("mujoco", "ale-py", "box2d", "box2d-py", "opencv-python", "opencv-python-headless"),
    *("numba-cuda", "mujoco-warp", "warp-lang"),
)
# Code, and the models of simulators. Other files in a package may be what its runs have written.
SUFFIXES = (".py", ".so", ".xml", ".urdf")


class LoadedSoftware:
    """Raises ConfigurationError if a module cannot be imported.

    Attributes:
        text: As `Result.software` has it.
    """

    def __init__(self, config: WorkerConfig) -> None:
        self._digests: dict[Path, bytes] = {}
        self._seen = {*sys.modules}
        # Files are read before they are imported, so that `is_outdated` notices an edit between.
        named = {libraries.package_of(module) for module in config.env_modules}
        parts = {name: self._content(_files_of(name)) for name in {"evalfleet", *named}}
        import_env_modules(config.env_modules)
        imported = {*sys.modules} - self._seen
        known = {*parts, *sys.stdlib_module_names}
        entry_points = _packages_of_entry_points() if named else set()
        for name in {*map(libraries.package_of, imported), *entry_points} - known:
            if libraries.is_installed(name):
                parts[name] = _version(name) or _own_version(name)
            elif name in entry_points:
                parts[name] = self._content(_files_of(name))
            else:
                own = (module for module in imported if libraries.package_of(module) == name)
                parts[name] = self._content(filter(None, map(_file_of, own)))
        parts |= {name: _version(name) for name in LIBRARIES}
        first = f"evalfleet {_version('evalfleet')} {parts.pop('evalfleet')}"
        others = [f"{name} {what}" for name, what in sorted(parts.items()) if what]
        self.text = described([first, *others, *_platform(config.device)])

    def is_outdated(self) -> bool:
        """Whether a module has been imported from a file that has changed since it was read."""
        if len(sys.modules) == len(self._seen):
            return False
        now = {*sys.modules}
        files, self._seen = {*map(_file_of, now - self._seen)}, now
        return any(file in files and _digest(file) != was for file, was in self._digests.items())

    def _content(self, files: Iterable[Path]) -> str:
        """It does not depend on where the files are."""
        digests = {file: _digest(file) for file in files}
        self._digests |= digests
        lines = sorted(os.fsencode(file.name) + one for file, one in digests.items())
        return f"#{hashlib.sha256(b''.join(lines)).hexdigest()[:8]}" if digests else ""


def _files_of(package: str) -> Iterator[Path]:
    for place in libraries.places_of(package):
        files = place.rglob("*") if place.is_dir() else [place]
        yield from (file for file in files if file.suffix in SUFFIXES or file == place)


def _file_of(module: str) -> Path | None:
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return Path(file) if isinstance(file, str) else None


def _digest(file: Path) -> bytes:
    with contextlib.suppress(OSError), file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").digest()
    return b""


def _packages_of_entry_points() -> set[str]:
    """Gymnasium imports these only when it first builds one of their environments."""
    points = (spec.entry_point for spec in gymnasium.registry.values())
    return {libraries.package_of(one.partition(":")[0]) for one in points if isinstance(one, str)}


def _own_version(package: str) -> str:
    """For one whose distribution has another name. To look that up would take a second."""
    version = getattr(sys.modules.get(package), "__dict__", {}).get("__version__")
    return version if isinstance(version, str) else ""


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return ""


def _platform(device: str) -> list[str]:
    kind = names.parse(device)[0]
    processor = f"{platform.machine()} {get_host_cpu_name()}"
    parts = f"python {platform.python_version()}", " ".join(platform.libc_ver()).strip(), processor
    return [*filter(None, parts), *([] if kind == "cpu" else [kind])]
