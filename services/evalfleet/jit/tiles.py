"""A tile of a layer's sums: for all lanes, as many outputs as the processor's registers hold.

Each sum starts from its bias and takes its inputs in order, so a tile's shape changes no bit.
"""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils

from evalfleet.jit import intrinsic
from evalfleet.jit.vectors import WIDTH, fused, has_avx512

FEW = 4  # So many lanes fill no register, but each weight that is loaded serves them all.
LARGEST_TILE = 256  # floats, which is half of AVX-512's registers

_ROWS_AHEAD = 8
_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)


class _Shape(NamedTuple):
    width: int  # lanes
    copies: int  # of the weights
    outputs: int


def _shapes(avx512: bool) -> list[list[_Shape]]:
    """For each layout of lanes, from the smallest tile to the largest."""
    largest = LARGEST_TILE if avx512 else LARGEST_TILE // 4
    sizes = {
        (WIDTH, WIDTH): (WIDTH, largest // 2 if avx512 else largest),
        (WIDTH, 1): (WIDTH, 2 * WIDTH, largest),
        (FEW, 1): (WIDTH, 4 * WIDTH if avx512 else largest, largest),
        (1, 1): (WIDTH // 2, WIDTH, 2 * WIDTH),  # These also run with AVX-512 turned off.
    }
    return [
        [_Shape(width, copies, size // width) for size in sorted(set(own))]
        for (width, copies), own in sizes.items()
    ]


@intrinsic
def sum_tile(_: Any, cells: Any, source: Any, target: Any, sizes: Any) -> Any:
    """Compute the next outputs of a layer, and give how many. They may run past the last.

    `sizes` are the layer's inputs and outputs, the first output that is wanted, the number of
    lanes, which is 1, `FEW` or `WIDTH`, and the number of copies of the weights.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = [
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[:3], arguments[:3], strict=True)
        ]
        inputs, outputs, first, width, copies = cgutils.unpack_tuple(builder, arguments[3])
        whole, left = first.type, builder.sub(outputs, first)
        done, end = cgutils.alloca_once_value(builder, left), builder.append_basic_block()
        for shapes in _shapes(has_avx512(context)):
            same_width = builder.icmp_signed("==", width, whole(shapes[0].width))
            same_copies = builder.icmp_signed("==", copies, whole(shapes[0].copies))
            with builder.if_then(builder.and_(same_width, same_copies)):
                for shape in shapes:
                    fits = builder.icmp_signed("<=", left, whole(shape.outputs))
                    with builder.if_then(cgutils.true_bit if shape == shapes[-1] else fits):
                        _Tile(builder, shape).sum(pointers, inputs, outputs, first)
                        builder.store(whole(shape.outputs), done)
                        builder.branch(end)
        builder.branch(end)
        builder.position_at_end(end)
        return builder.load(done)

    return types.intp(cells, source, target, types.UniTuple(types.intp, 5)), generate


class _Tile:
    """Writes the instructions for one shape. A vector spans `WIDTH` lanes, or else the outputs."""

    def __init__(self, builder: Any, shape: _Shape) -> None:
        self._builder, self._shape = builder, shape

    def sum(self, pointers: list[Any], inputs: Any, outputs: Any, first: Any) -> None:
        cells, source, target = pointers
        builder, (width, copies, _) = self._builder, self._shape
        biases = self._at(cells, first, copies)
        matrix = self._at(biases, outputs, copies)
        sums = [cgutils.alloca_once_value(builder, bias) for bias in self._weights(biases)]
        with cgutils.for_range(builder, inputs) as loop:
            row = self._at(matrix, builder.mul(loop.index, outputs), copies)
            if (width, copies) == (WIDTH, 1):  # Rows are too far apart for the processor to guess.
                self._prefetch(self._at(row, outputs, _ROWS_AHEAD))
            signals = self._signals(self._at(source, loop.index, width))
            for total, weight, signal in zip(sums, self._weights(row), signals, strict=True):
                builder.store(fused(builder, weight, signal, builder.load(total)), total)
        self._store([builder.load(total) for total in sums], self._at(target, first, width))

    def _weights(self, row: Any) -> list[Any]:
        width, copies, outputs = self._shape
        if copies > 1:
            return [self._load(row, k * width, width) for k in range(outputs)]
        if width == WIDTH:
            return [self._repeat(row, k, width) for k in range(outputs)]
        return [self._load(row, 0, outputs)] * width

    def _signals(self, row: Any) -> list[Any]:
        width, _, outputs = self._shape
        if width == WIDTH:
            return [self._load(row, 0, width)] * outputs
        return [self._repeat(row, lane, outputs) for lane in range(width)]

    def _store(self, vectors: list[Any], target: Any) -> None:
        while self._shape.width < WIDTH and (half := len(vectors) // 2):  # Interleave the lanes.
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
