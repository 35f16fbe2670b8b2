"""A tile of a layer's sums: for all lanes, as many outputs as the processor's registers hold.

Each sum starts from its bias and takes its inputs in order, so a tile's shape changes no bit.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from evalfleet.jit import intrinsic
from evalfleet.jit.vectors import WIDTH, fused, has_avx512

FEW = 4  # So many lanes fill no register, but each weight that is loaded serves them all.
LARGEST_TILE = 256  # floats, which is half of AVX-512's registers

_ROWS_AHEAD = 8
_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)


def _tile_sizes(avx512: bool) -> dict[int, tuple[int, ...]]:
    """For each number of lanes, the floats in its tiles. The smaller ones finish a layer."""
    return {
        WIDTH: (32, 64, LARGEST_TILE) if avx512 else (32, 64),
        FEW: (32, 128, LARGEST_TILE) if avx512 else (32, 64),
        1: (16, 32, 64),  # These fit the registers with AVX-512 turned off, as in `jit.narrow`.
    }


@intrinsic
def sum_tile(_: Any, cells: Any, source: Any, target: Any, sizes: Any) -> Any:
    """Compute the next outputs of a layer, and give how many. They may run past the last.

    `sizes` are the layer's inputs and outputs, the first output that is wanted, and the number
    of lanes, which is 1, `FEW` or `WIDTH`. The lanes share one copy of the weights.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = [
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[:3], arguments[:3], strict=True)
        ]
        inputs, outputs, first, lanes = cgutils.unpack_tuple(builder, arguments[3])
        whole, left = first.type, builder.sub(outputs, first)
        done, end = cgutils.alloca_once_value(builder, left), builder.append_basic_block()
        for width, tiles in _tile_sizes(has_avx512(context)).items():
            with builder.if_then(builder.icmp_signed("==", lanes, whole(width))):
                for size in tiles:
                    fits = builder.icmp_signed("<=", left, whole(size // width))
                    with builder.if_then(cgutils.true_bit if size == tiles[-1] else fits):
                        _Tile(builder, width, size // width).sum(pointers, inputs, outputs, first)
                        builder.store(whole(size // width), done)
                        builder.branch(end)
        builder.branch(end)
        builder.position_at_end(end)
        return builder.load(done)

    return types.intp(cells, source, target, types.UniTuple(types.intp, 4)), generate


class _Tile:
    """Writes the instructions for one shape. A vector spans `WIDTH` lanes, or else the outputs."""

    def __init__(self, builder: Any, width: int, outputs: int) -> None:
        self._builder, self._width, self._outputs = builder, width, outputs

    def sum(self, pointers: list[Any], inputs: Any, stride: Any, first: Any) -> None:
        builder, width, (cells, source, target) = self._builder, self._width, pointers
        biases = builder.gep(cells, [first])
        sums = [cgutils.alloca_once_value(builder, bias) for bias in self._weights(biases)]
        with cgutils.for_range(builder, inputs) as loop:
            row = builder.gep(biases, [builder.add(stride, builder.mul(loop.index, stride))])
            if width == WIDTH:  # It reads too little of each row for the processor to guess.
                self._prefetch(self._at(row, stride, _ROWS_AHEAD))
            signals = self._signals(self._at(source, loop.index, width))
            for total, weight, signal in zip(sums, self._weights(row), signals, strict=True):
                builder.store(fused(builder, weight, signal, builder.load(total)), total)
        self._store([builder.load(total) for total in sums], self._at(target, first, width))

    def _weights(self, row: Any) -> list[Any]:
        if self._width == WIDTH:
            return [self._repeat(row, output, WIDTH) for output in range(self._outputs)]
        return [self._load(row, 0, self._outputs)] * self._width

    def _signals(self, row: Any) -> list[Any]:
        if self._width == WIDTH:
            return [self._load(row, 0, WIDTH)] * self._outputs
        return [self._repeat(row, lane, self._outputs) for lane in range(self._width)]

    def _store(self, vectors: list[Any], target: Any) -> None:
        while self._width < WIDTH and (half := len(vectors) // 2):  # Interleave the lanes.
            count = vectors[0].type.count
            places = [k // 2 + k % 2 * count for k in range(2 * count)]
            vectors = [self._shuffle(vectors[k], vectors[half + k], places) for k in range(half)]
        for k, vector in enumerate(vectors):
            self._builder.store(vector, self._address(target, k * WIDTH, vector.type), align=4)

    def _at(self, floats: Any, row: Any, size: int) -> Any:
        return self._builder.gep(floats, [self._builder.mul(row, row.type(size))])

    def _address(self, floats: Any, start: int, kind: Any) -> Any:
        return self._builder.bitcast(self._builder.gep(floats, [_INDEX(start)]), kind.as_pointer())

    def _load(self, floats: Any, start: int, count: int) -> Any:
        address = self._address(floats, start, ir.VectorType(_FLOAT, count))
        return self._builder.load(address, align=4)

    def _repeat(self, floats: Any, place: int, count: int) -> Any:
        value = self._load(floats, place, 1)
        return self._shuffle(value, value, [0] * count)

    def _shuffle(self, first: Any, second: Any, places: list[int]) -> Any:
        mask = ir.VectorType(_INDEX, len(places))(places)
        return self._builder.shuffle_vector(first, second, mask)

    def _prefetch(self, floats: Any) -> None:
        """It never faults, wherever it points."""
        kind = ir.FunctionType(ir.VoidType(), [floats.type, *[_INDEX] * 3])
        function = cgutils.get_or_insert_function(self._builder.module, kind, "llvm.prefetch.p0")
        to_read, into_every_cache, as_data = map(_INDEX, (0, 3, 1))
        self._builder.call(function, [floats, to_read, into_every_cache, as_data])
