"""Pickles a user's objects with cloudpickle, so that a worker needs none of the user's files."""

import contextlib
import io
import pickle
import sys
import threading
from collections.abc import Collection, Sequence
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from evalfleet.code import libraries, reducers
from evalfleet.spec.code import Code
from evalfleet.spec.errors import InvalidJobError

# Cloudpickle has one list, for the whole process, of the modules that it copies.
_lock = threading.RLock()


def pack(field: str, objects: Sequence[object], env_modules: Collection[str] = ()) -> Code:
    """Each object is pickled on its own, so that a worker can make a fresh copy of any one.

    What the user's own modules define is copied. What libraries and `env_modules` define is
    pickled by its name, since the workers have those.
    """
    packages = _Packages(env_modules)
    pickles = [
        _pickled(f"{field}[{place}]" if len(objects) > 1 else field, one, packages)
        for place, one in enumerate(objects)
    ]
    return Code.of(field, pickle.dumps(pickles), libraries.used_by(packages.installed))


class _Packages:
    """The packages that a job's pickles refer to."""

    def __init__(self, env_modules: Collection[str]) -> None:
        self.installed: set[str] = {"cloudpickle"}
        self._is_copied = {libraries.package_of(name): False for name in env_modules}

    def is_copied(self, package: str) -> bool:
        if package not in self._is_copied:
            if installed := libraries.is_installed(package):
                self.installed.add(package)
            self._is_copied[package] = not installed
        return self._is_copied[package]


def _pickled(field: str, thing: object, packages: _Packages) -> bytes:
    with _lock:
        # A module may hold what cannot be copied, such as a lock. A worker may still import it.
        with contextlib.suppress(Exception):
            return _Pickler(packages, copies=True).dumps(thing)
        try:
            return _Pickler(packages, copies=False).dumps(thing)
        except Exception as error:
            raise InvalidJobError(
                f"{field}: expected something that can be pickled and sent to the workers, got "
                f"{type(error).__name__}: {error}. Create such a part inside a function, so that "
                "each worker makes its own"
            ) from error


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, packages: _Packages, copies: bool) -> None:
        self._file, self._packages, self._copies = io.BytesIO(), packages, copies
        self._registered = cloudpickle.list_registry_pickle_by_value()
        self._undo = contextlib.ExitStack()
        super().__init__(self._file)

    def dumps(self, thing: object) -> bytes:
        with self._undo:
            self.dump(thing)
        return self._file.getvalue()

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, ModuleType):
            self._note(thing.__name__)
        elif isinstance(thing, type | FunctionType):
            self._note(thing.__module__)
        elif reduced := reducers.reduce(thing):
            self._note(type(thing).__module__)
            return reduced
        reduced = super().reducer_override(thing)
        if isinstance(thing, type) and reduced is not NotImplemented and len(reduced) > 2:
            # Under the class's own id, a copy that is opened in this process would overwrite it.
            make, (*arguments, class_id, extra), *rest = reduced
            return make, (*arguments, f"copy of {class_id}", extra), *rest
        return reduced

    def _note(self, name: object) -> None:
        if not isinstance(name, str) or name not in sys.modules or name in self._registered:
            return
        if self._packages.is_copied(libraries.package_of(name)) and self._copies:
            self._registered.add(name)
            if getattr(module := sys.modules[name], "__name__", None) == name:
                cloudpickle.register_pickle_by_value(module)
                self._undo.callback(cloudpickle.unregister_pickle_by_value, module)
