"""Notices when the user reloads a module of theirs, which workers may have imported before."""

import sys
from collections.abc import Iterable

from evalfleet.code import libraries


class Reloads:
    def __init__(self) -> None:
        self._specs: dict[str, object] = {}  # Each import of a module gives it a new one.
        self._count = 0

    def count(self, names: Iterable[str]) -> int:
        """How often any of the modules that it has been asked about was found to be reloaded."""
        for name in names:
            spec = getattr(sys.modules.get(name), "__dict__", {}).get("__spec__")
            if spec and self._specs.setdefault(name, spec) is not spec:
                self._specs[name] = spec
                self._count += not libraries.is_installed(libraries.package_of(name))
        return self._count
