"""Numba, set up once for every kernel: cached on disk, and with a fixed order of arithmetic.

No kernel uses `fastmath`, and only `maths.fma` fuses, so vector and scalar code give the same bits.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba import extending

from evalfleet.jit.cache import keep_on_disk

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
    keep_on_disk(dispatcher)
    return cast(Function, dispatcher)
