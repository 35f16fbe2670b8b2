"""Convolution and pooling.

Sizes: the shape of the inputs and that of the outputs, channels first; the kernel; the stride; and
whether the inputs have their channels last. Cells: a convolution's filters, then its biases.
"""

from evalfleet.actors.kernels.lanes import Lanes
from evalfleet.actors.kernels.layers import Floats
from evalfleet.jit import inline
from evalfleet.policies.network import Program


@inline
def convolve(program: Program, lanes: Lanes) -> None:
    width, copies, sizes = len(lanes.noise), lanes.copies, program.sizes
    depth, height, across, maps = sizes[0], sizes[1], sizes[2], sizes[3]
    rows, columns, kernel, stride = sizes[4], sizes[5], sizes[6], sizes[7]
    image, filters = lanes.signals[_channels_first(program, lanes) :], lanes.cells
    biases = filters[maps * depth * kernel * kernel * copies :]
    for made in range(maps):
        target = lanes.signals[(program.first_output + made * rows * columns) * width :]
        for k in range(rows * columns):
            for lane in range(width):
                target[k * width + lane] = biases[made * copies + (lane if copies > 1 else 0)]
        for tap in range(depth * kernel * kernel):
            channel, down, right = tap // (kernel * kernel), tap // kernel % kernel, tap % kernel
            for row in range(rows):
                line = image[((channel * height + row * stride + down) * across + right) * width :]
                totals = target[row * columns * width :]
                _add_line(totals, line, filters, columns, stride, width, copies)
            filters = filters[copies:]


@inline
def _add_line(
    totals: Floats, line: Floats, weights: Floats, count: int, stride: int, width: int, copies: int
) -> None:
    if stride == 1 and copies == 1:  # The same sums, in a loop that vectorises.
        weight = weights[0]
        for k in range(count * width):
            totals[k] += weight * line[k]
        return
    for k in range(count):
        for lane in range(width):
            value = line[k * stride * width + lane]
            totals[k * width + lane] += weights[lane if copies > 1 else 0] * value


@inline
def max_pool(program: Program, lanes: Lanes) -> None:
    """NaN stays NaN."""
    width, sizes = len(lanes.noise), program.sizes
    depth, height, across = sizes[0], sizes[1], sizes[2]
    rows, columns, kernel, stride = sizes[4], sizes[5], sizes[6], sizes[7]
    image = lanes.signals[_channels_first(program, lanes) :]
    target = lanes.signals[program.first_output * width :]
    for k in range(depth * rows * columns):
        channel, row, column = k // (rows * columns), k // columns % rows, k % columns
        window = image[((channel * height + row * stride) * across + column * stride) * width :]
        for lane in range(width):
            most = window[lane]
            for down in range(kernel):
                for right in range(kernel):
                    value = window[(down * across + right) * width + lane]
                    most = value if (value > most) | (value != value) else most
            target[k * width + lane] = most


@inline
def _channels_first(program: Program, lanes: Lanes) -> int:
    """Gives where the image, in that order, begins among the signals."""
    width, depth, area = len(lanes.noise), program.sizes[0], program.sizes[1] * program.sizes[2]
    if not program.sizes[8]:
        return 0
    image = lanes.signals[depth * area * width :]
    for channel in range(depth):
        for k in range(area):
            for lane in range(width):
                value = lanes.signals[(k * depth + channel) * width + lane]
                image[(channel * area + k) * width + lane] = value
    return int(depth * area * width)
