"""Where compiled kernels are kept, and a quick way to load them."""

import functools
import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

_KERNEL_SOURCES = (
    *("spec/seeds", "jit/*", "policies/*", "envs/compiled/**/*", "actors/kernels/*"),
    *("recorders/sums", "rollout/compiled/kernel", "rollout/warp/kernels"),
    *("rollout/cuda/steps", "rollout/cuda/kernel"),
)


def keep_on_disk(dispatcher: Any) -> None:
    with in_our_folder():
        dispatcher._cache = _Cache(dispatcher.py_func)


def named_after(closure: Callable[..., None], *parts: Any) -> Callable[..., None]:
    """Give a closure over these functions a cache file of its own, since Numba goes by the name."""
    names = [f"{part.__module__}.{part.__name__}" for part in parts]
    closure.__qualname__ = ".".join([*names, closure.__name__])
    return closure


@contextmanager
def in_our_folder() -> Iterator[None]:
    """A cache that is made in here uses our folder."""
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _folder()
    try:
        yield
    except RuntimeError:
        pass  # Nowhere is writable, so each process compiles for itself.
    finally:
        numba.config.CACHE_DIR = users_folder


class _Cache(FunctionCache):  # type: ignore[misc]
    """Numba's own first loads its whole compiler, and SciPy, which is a quarter of a start.

    Compiled code needs only the runtime's symbols, and the compiler loads itself on a miss.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


@functools.cache
def _folder() -> str:
    """Named after all kernel sources: Numba misses a change to a function in another file."""
    package = Path(__file__).parent.parent
    sources = hashlib.sha256()
    for pattern in _KERNEL_SOURCES:
        for path in sorted(package.glob(f"{pattern}.py")):
            sources.update(path.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or os.path.join(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "evalfleet"
    )
    return os.path.join(root, sources.hexdigest()[:16])
