"""Lets a kernel call code, and read memory, that it knows only by address.

Addresses arrive as plain integers, since Numba caches no code that holds a ctypes function.
"""

from typing import Any

import numba
from llvmlite import ir

from evalfleet.jit import intrinsic


@intrinsic
def call_c(_: Any, function: Any, pointers: Any) -> Any:
    """Call a C function that takes this tuple of pointers, and gives nothing."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer] * len(pointers)).as_pointer()
        addresses = [builder.extract_value(arguments[1], k) for k in range(len(pointers))]
        callee = builder.inttoptr(arguments[0], kind)
        builder.call(callee, [builder.inttoptr(address, pointer) for address in addresses])
        return context.get_dummy_value()

    return numba.void(numba.int64, pointers), generate


@intrinsic
def array(_: Any, world: Any, which: Any) -> Any:
    """The doubles whose address and count are at `which` in `world.addresses`, in place.

    A compiled function could not return such a view.
    """
    doubles = numba.float64[::1]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pair = numba.types.UniTuple(numba.int64, 2)
        found = context.compile_internal(builder, _locate, pair(*signature.args), arguments)
        view = context.make_array(doubles)(context, builder)
        data = builder.inttoptr(builder.extract_value(found, 0), ir.DoubleType().as_pointer())
        size = context.get_constant(numba.intp, 8)
        shape = [builder.extract_value(found, 1)]
        context.populate_array(
            view, data=data, shape=shape, strides=[size], itemsize=size, meminfo=None
        )
        return view._getvalue()

    return doubles(world, numba.int64), generate


def _locate(world: Any, which: int) -> tuple[int, int]:
    return world.addresses[which], world.addresses[which + 1]
