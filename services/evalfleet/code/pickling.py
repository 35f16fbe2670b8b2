"""Pickles a user's objects with cloudpickle, so that a worker needs none of the user's files."""

import contextlib
import functools
import hashlib
import io
import pickle
import sys
import threading
import warnings
from collections.abc import Collection
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from evalfleet.code import classes, libraries, reducers
from evalfleet.code.arrays import Arrays
from evalfleet.spec.errors import InvalidJobError

LARGE_BYTES = 2**16
_CACHED = type(functools.cache(abs))

# Cloudpickle has one list, for the whole process, of the modules that it copies.
_lock = threading.RLock()


def fingerprint(thing: object) -> bytes | None:
    """Changes with anything that a pickle of it would hold. None if it cannot be pickled."""
    with contextlib.suppress(Exception):
        data, _ = _Pickler(shared := Shared(()), Arrays(), copies=False).dumps(thing)
        return b"".join(hashlib.sha256(part).digest() for part in (data, *shared.buffers))  # type: ignore[arg-type]
    return None


class Shared:
    """What the pickles of one list have in common: packages, and large arrays."""

    def __init__(self, env_modules: Collection[str]) -> None:
        self.installed: set[str] = {"cloudpickle"}
        self.buffers: list[memoryview] = []
        self._places: dict[tuple[int, int], int] = {}
        self._is_copied = {libraries.package_of(name): False for name in env_modules}

    def is_copied(self, package: str) -> bool:
        if package not in self._is_copied:
            if installed := libraries.is_installed(package):
                self.installed.add(package)
            self._is_copied[package] = not installed
        return self._is_copied[package]

    def place_of(self, buffer: memoryview) -> int:
        key = np.frombuffer(buffer, np.uint8).ctypes.data, buffer.nbytes
        if key not in self._places:
            self._places[key] = len(self.buffers)
            self.buffers.append(buffer)
        return self._places[key]


def pickled(field: str, thing: object, shared: Shared) -> tuple[bytes, list[int]]:
    try:
        return _with_views_kept(thing, shared, copies=True)
    except Exception as error:
        why = f"{type(error).__name__}: {error}"
    try:
        made = _with_views_kept(thing, shared, copies=False)
    except Exception as error:
        raise InvalidJobError(
            f"{field}: expected something that can be pickled and sent to the workers, got {why}. "
            "Create such a part inside a function, so that each worker makes its own"
        ) from error
    warnings.warn(
        f"a module of yours cannot be copied ({why}), so the workers import it from its file. They "
        "do not see what this program has changed in it. If that is right, name it in env_modules",
        RuntimeWarning,
        stacklevel=2,
    )
    return made


def _with_views_kept(thing: object, shared: Shared, copies: bool) -> tuple[bytes, list[int]]:
    made = _Pickler(shared, arrays := Arrays(), copies).dumps(thing)
    return _Pickler(shared, arrays, copies).dumps(thing) if arrays.find_overlaps() else made


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, shared: Shared, arrays: Arrays, copies: bool) -> None:
        self._shared, self._arrays, self._copies = shared, arrays, copies
        self._file, self._buffers, self._undo = io.BytesIO(), list[int](), contextlib.ExitStack()
        super().__init__(self._file, protocol=5, buffer_callback=self._is_small)

    def dumps(self, thing: object) -> tuple[bytes, list[int]]:
        """The pickle, and the places of its large buffers among the shared ones."""
        with _lock, self._undo:
            self._noted = cloudpickle.list_registry_pickle_by_value()
            self.dump(thing)
        return self._file.getvalue(), self._buffers

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, ModuleType):
            self._is_copied(thing.__name__)
        elif isinstance(thing, type | FunctionType | _CACHED):
            if self._is_copied(thing.__module__) and isinstance(thing, _CACHED):
                return reducers.reduce_cached(thing)
        elif reduced := self._arrays.reduce(thing) or reducers.reduce(thing):
            self._is_copied(type(thing).__module__)
            return reduced
        reduced = super().reducer_override(thing)
        is_copied_class = isinstance(thing, type) and reduced is not NotImplemented and reduced[2:]
        return classes.of_each_opening(reduced) if is_copied_class else reduced

    def _is_small(self, buffer: pickle.PickleBuffer) -> bool:
        if not (small := buffer.raw().nbytes < LARGE_BYTES):
            self._buffers.append(self._shared.place_of(buffer.raw()))
        return small

    def _is_copied(self, name: object) -> bool:
        """Also has cloudpickle copy what that module defines, if so."""
        if not isinstance(name, str) or name not in sys.modules or name == "__main__":
            return True
        if not (self._shared.is_copied(libraries.package_of(name)) and self._copies):
            return False
        if name not in self._noted and getattr(module := sys.modules[name], "__name__", "") == name:
            self._noted.add(name)
            cloudpickle.register_pickle_by_value(module)
            self._undo.callback(cloudpickle.unregister_pickle_by_value, module)
        return True
