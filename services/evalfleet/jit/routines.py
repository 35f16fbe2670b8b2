"""Kernels that call each other by address, so that each is compiled once whoever calls it."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from evalfleet.jit import intrinsic, kernel


class Routine:
    """A kernel of one signature, compiled when it is first needed.

    Nothing checks the types of its arguments, which would take longer than a short episode.
    """

    def __init__(
        self, function: Callable[..., Any], *signature: Any, compiler: Callable[..., Any] = kernel
    ) -> None:
        self._source, self._signature, self._compiler = function, signature, compiler

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def compile(self) -> None:
        _ = self._compiled

    @property
    def function(self) -> Callable[..., Any]:
        return self._compiled.entry_point  # type: ignore[no-any-return]

    @cached_property
    def address(self) -> int:
        """For `call`."""
        compiled = self._compiled
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))

    @cached_property
    def _compiled(self) -> Any:
        dispatcher: Any = self._compiler(self._source)
        self._dispatcher = dispatcher  # The code lives as long as this does.
        dispatcher.compile(self._signature)
        return dispatcher.overloads[self._signature]


def record(named_tuple: type, *fields: Any) -> Any:
    """The type of a named tuple in a routine's signature. `call` takes a `reference` to one."""
    return _Record(fields, named_tuple)


class _Record(types.NamedTuple):  # type: ignore[misc]
    def __init__(self, fields: Any, named_tuple: type) -> None:
        super().__init__(fields, named_tuple)
        self.name = f"&{self}"


@register_model(_Record)
class _PassedByAddress(models.TupleModel):  # type: ignore[misc]
    """Numba would pass each word of each array on its own: some sixty for a tuple."""

    def get_argument_type(self) -> Any:
        return self.get_value_type().as_pointer()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return cgutils.alloca_once_value(builder, value)

    def from_argument(self, builder: Any, value: Any) -> Any:
        return builder.load(value)


@intrinsic
def reference(_: Any, value: Any) -> Any:
    """The address of a copy of a tuple, which lasts until the calling function returns."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(cgutils.alloca_once_value(builder, arguments[0]), cgutils.voidptr_t)

    return types.voidptr(value), generate


@intrinsic
def call(_: Any, address: Any, *operands: Any) -> Any:
    """Call the routine at an address, with references and int64 numbers. It returns nothing."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        convention = context.call_conv
        pointer = convention.get_function_type(types.none, operands).as_pointer()
        callee = builder.inttoptr(arguments[0], pointer)
        values = cgutils.unpack_tuple(builder, arguments[1])
        status, _ = convention.call_function(builder, callee, types.none, operands, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(types.int64, types.StarArgTuple.from_types(operands)), generate
