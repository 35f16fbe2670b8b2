"""Routines that use no AVX-512, for a short call between long stretches of Python or MuJoCo.

After a few microseconds of 512-bit arithmetic, a Xeon runs all code an eighth slower for over half
a millisecond. Narrower vectors do each sum in the same order, so they give the same bits.
"""

from collections.abc import Callable
from typing import Any

from numba import types

from evalfleet.jit import intrinsic
from evalfleet.jit.cache import named_after


def narrowed(function: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    """The same `inline` function, to make a `Routine` of."""

    def narrow(first: Any, second: Any) -> None:
        _without_avx512()
        function(first, second)

    return named_after(narrow, function)


@intrinsic
def _without_avx512(_: Any) -> Any:
    """Holds for the calling function, and all that is compiled into it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        features = context.codegen().magic_tuple()[2]
        if "+avx512f" in features:  # The set's own `add` takes no attribute with a value.
            set.add(builder.function.attributes, f'"target-features"="{features},-avx512f"')
        return context.get_dummy_value()

    return types.void(), generate
