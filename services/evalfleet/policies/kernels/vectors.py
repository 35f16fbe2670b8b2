"""A vector of `WIDTH` float32 values that stays in registers, on any processor.

Left to itself LLVM keeps a matrix product's running sums in memory.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from evalfleet.jit import intrinsic
from evalfleet.policies.network import WIDTH

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="evalfleet.Vector")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_VECTOR = _Vector()


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _FLOATS.as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """`array[start : start + WIDTH]`, with no check of bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _VECTOR(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """`array[start : start + WIDTH] = vector`, with no check of bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    return types.void(array, types.intp, _VECTOR), generate


@intrinsic
def repeat(_: Any, value: Any) -> Any:
    """A vector that is `value` throughout."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_FLOATS(ir.Undefined), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

    return _VECTOR(types.float32), generate


@intrinsic
def add_product(_: Any, total: Any, left: Any, right: Any) -> Any:
    """`total + left * right`, rounded twice as on a processor with no fused multiply-add."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(arguments[0], builder.fmul(arguments[1], arguments[2]))

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), generate
