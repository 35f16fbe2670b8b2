"""A loop whose turns are known to be independent, which Numba has no way to tell LLVM."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from evalfleet.jit import intrinsic
from evalfleet.jit.vectors import has_avx512

# So many vectors are computed at once, since each spends most of its time waiting on itself.
INTERLEAVED = 4


@intrinsic
def side_by_side(typer: Any, function: Any, shared: Any, count: Any, *targets: Any) -> Any:
    """`function(shared, lane)` for each lane, with its results put at `lane` in the `targets`.

    `function` must be `inline`, and no lane may read or write what another writes.
    """
    inner = typer.resolve_function_type(function, (shared, types.intp), {})

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first_block = len(builder.function.blocks)
        with cgutils.for_range(builder, arguments[2]) as loop:
            results = context.get_function(function, inner)(builder, (arguments[1], loop.index))
            for k, array in enumerate(cgutils.unpack_tuple(builder, arguments[3])):
                data = context.make_array(targets[k])(context, builder, array).data
                result = builder.extract_value(results, k)
                value = context.cast(builder, result, inner.return_type[k], targets[k].dtype)
                context.pack_value(
                    builder, targets[k].dtype, value, builder.gep(data, [loop.index])
                )
            last_block = builder.block
        blocks = builder.function.blocks[first_block:]
        _promise(builder.module, blocks, last_block.terminator, has_avx512(context))
        return context.get_dummy_value()

    rest = types.StarArgTuple.from_types(targets)
    return types.none(function, shared, types.intp, rest), generate


def _promise(module: Any, blocks: Any, back_edge: Any, avx512: bool) -> None:
    group, hints = _Distinct(module), _Distinct(module)
    for block in blocks:
        for instruction in block.instructions:
            if isinstance(instruction, ir.CallInstr | ir.LoadInstr | ir.StoreInstr):
                instruction.set_metadata("llvm.access.group", group)
    hints.operands = (
        hints,
        module.add_metadata(["llvm.loop.parallel_accesses", group]),
        module.add_metadata(["llvm.loop.interleave.count", ir.IntType(32)(INTERLEAVED)]),
    )
    if avx512:  # Left to itself, LLVM would use only half of each register.
        width = module.add_metadata(["llvm.loop.vectorize.width", ir.IntType(32)(8)])
        hints.operands += (width,)
    back_edge.set_metadata("llvm.loop", hints)


class _Distinct(ir.MDValue):  # type: ignore[misc]
    """Metadata that is equal only to itself."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, module: Any) -> None:
        super().__init__(module, (), name=str(len(module.metadata)))

    def descr(self, buffer: list[str]) -> None:
        buffer.append("distinct ")
        super().descr(buffer)
