"""Numba, set up once for every kernel: cached on disk, and with a fixed order of arithmetic.

No kernel uses `fastmath`, and only `maths.fma` fuses, so vector and scalar code give the same bits.
"""

import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import extending

Function = TypeVar("Function", bound=Callable[..., Any])

# Exceptions and reference counts would both keep loops from vectorising.
_OPTIONS = {"error_model": "numpy", "_nrt": False}


def inline(function: Function) -> Function:
    """Let kernels call this function. It is compiled into each, and stays plain Python outside."""
    return cast(Function, extending.register_jitable(forceinline=True, **_OPTIONS)(function))


def on_cpu(general: Callable[..., Any]) -> Callable[[Function], Function]:
    """Have kernels for the CPU call this function in place of the `inline` function `general`."""

    def register(function: Function) -> Function:
        options = {"forceinline": True, **_OPTIONS}
        overload = extending.overload(general, options, strict=False, target="cpu")
        overload(lambda *_: function)
        return function

    return register


def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function for kernels to call, written in LLVM's own instructions."""
    return cast(Callable[..., Any], extending.intrinsic(definition))


def kernel(function: Function) -> Function:
    """Compile on the first call, or load what an earlier process compiled."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_folder()
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        pass  # Nowhere is writable, so each process compiles for itself.
    finally:
        numba.config.CACHE_DIR = users_folder
    return cast(Function, dispatcher)


@functools.cache
def _cache_folder() -> str:
    """Named after all kernel sources: Numba misses a change to a function in another file."""
    package = Path(__file__).parent.parent
    sources = hashlib.sha256((package / "core/seeds.py").read_bytes())
    for folder in ("jit", "policies", "engines/compiled"):
        for path in sorted((package / folder).rglob("*.py")):
            sources.update(path.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or os.path.join(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "evalfleet"
    )
    return os.path.join(root, sources.hexdigest()[:16])
