"""A vector of `WIDTH` float32 values that stays in registers, on any processor.

Left to itself LLVM keeps a matrix product's running sums in memory. Vectors have `*` and `/`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from evalfleet.jit import intrinsic

WIDTH = 32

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


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _FLOATS:
        return value
    first = builder.insert_element(_FLOATS(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """`array[start : start + WIDTH]`, with no check of bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _VECTOR(array, types.intp), generate


@intrinsic
def repeat(_: Any, array: Any, place: Any) -> Any:
    """`array[place]` throughout, with no check of bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return _spread(builder, builder.load(builder.gep(data, [arguments[1]])))

    return _VECTOR(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """`array[start : start + WIDTH] = vector`, with no check of bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)
        return context.get_dummy_value()

    return types.void(array, types.intp, _VECTOR), generate


def _elementwise(emit: Callable[..., Any], *operands: Any) -> Any:
    """An operation on numbers, or on vectors and float32 numbers."""
    if _VECTOR in operands:
        signature = _VECTOR(*(kind if kind == _VECTOR else types.float32 for kind in operands))
    else:
        kind = types.float32 if set(operands) == {types.float32} else types.float64
        signature = kind(*[kind] * len(operands))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if signature.return_type == _VECTOR:
            arguments = [_spread(builder, argument) for argument in arguments]
        return emit(builder, *arguments)

    return signature, generate


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, rounded once wherever the processor can do that."""
    return _elementwise(fused, a, b, c)


def fused(builder: Any, *values: Any) -> Any:
    """The instruction for `multiply_add`."""
    kind = values[0].type
    name = f"v{kind.count}f32" if isinstance(kind, ir.VectorType) else kind.intrinsic_name
    function = ir.FunctionType(kind, [kind] * 3)
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function, f"llvm.fmuladd.{name}"), values
    )


def has_avx512(context: Any) -> bool:
    """Whether the code that Numba is making may use it."""
    return "+avx512f" in context.codegen().magic_tuple()[2]


@intrinsic
def clamp(_: Any, x: Any, low: Any, high: Any) -> Any:
    """`x` within its bounds. NaN stays NaN."""

    def emit(builder: Any, x: Any, low: Any, high: Any) -> Any:
        x = builder.select(builder.fcmp_ordered("<", x, low), low, x)
        return builder.select(builder.fcmp_ordered(">", x, high), high, x)

    return _elementwise(emit, x, low, high)


def _define(operation: Callable[..., Any], emit: Callable[..., Any]) -> None:
    type_callable(operation)(lambda _: lambda a, b: _VECTOR if a == b == _VECTOR else None)
    lower_builtin(operation, _Vector, _Vector)(lambda _, builder, __, pair: emit(builder, *pair))


_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
