"""Tells installed libraries from a user's own modules, and finds their versions."""

import contextlib
import functools
import importlib.util
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from evalfleet.spec.code import Library

PYTHON = Library("python", f"{sys.version_info.major}.{sys.version_info.minor}")


def package_of(module: str) -> str:
    return module.partition(".")[0]


def used_by(modules: Iterable[str]) -> list[Library]:
    """Python, and the installed libraries that these modules belong to."""
    packages = sorted({*map(package_of, modules)} - sys.stdlib_module_names)
    return [PYTHON, *(Library(name, version_of(name)) for name in packages if is_installed(name))]


def is_installed(package: str) -> bool:
    """An editable install is not, since its files may change under one version."""
    if package in sys.stdlib_module_names or package == "evalfleet":
        return True
    return any(_holds_distributions(place.parent) for place in places_of(package))


def places_of(package: str) -> list[Path]:
    """A package's folders, or a module's file. It imports nothing."""
    with contextlib.suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(package):
            origin = [spec.origin] if spec.has_location and spec.origin else []
            return [Path(place) for place in spec.submodule_search_locations or origin]
    return []


@functools.cache
def version_of(package: str) -> str:
    """Without a local part, such as torch's `+cpu`, which names a build of the same release."""
    try:
        version = metadata.version(package)
    except metadata.PackageNotFoundError:
        owners = _distributions().get(package, [])
        version = metadata.version(owners[0]) if len({*owners}) == 1 else ""
    return version.partition("+")[0]


@functools.cache
def _holds_distributions(folder: Path) -> bool:
    return any(folder.glob("*.dist-info"))


_distributions = functools.cache(metadata.packages_distributions)
