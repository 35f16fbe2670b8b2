"""The built-in networks as ONNX nodes. Each reads its cells as its kernel does."""

from collections.abc import Callable

import numpy as np

from evalfleet.policies.network import LINEAR, SATURATED, Activation, Kind, Network, Program
from evalfleet.policies.onnx.graph import STATE_IN, STATE_OUT
from evalfleet.policies.onnx.writer import ACTIVATIONS, Writer
from evalfleet.spec.weights import Matrix

_BY_NAME = {name.upper(): function for name, function in ACTIVATIONS.items()}


class _Cells:
    """Hands out one candidate's cells, from the first on."""

    def __init__(self, graph: Writer, cells: Matrix) -> None:
        self._graph, self._rest = graph, cells

    def take(self, *shape: int) -> Matrix:
        head, self._rest = np.split(self._rest, [np.prod(shape)])
        return head.reshape(shape)

    def dense(self, value: str, inputs: int, outputs: int) -> str:
        bias, matrix = self.take(outputs), self.take(inputs, outputs)
        return self._graph.node("Gemm", value, *map(self._graph.constant, (matrix, bias)))


def add_network(graph: Writer, value: str, network: Network, row: Matrix) -> str:
    """From `(1, inputs)` to `(1, outputs)`."""
    cells = _Cells(graph, network.unpack(row[None])[0])
    return _KINDS.get(network.program.kind, _recurrent)(graph, value, network.program, cells)


def activated(graph: Writer, value: str, activation: int) -> str:
    if activation == LINEAR:
        return value
    return _BY_NAME[Activation(activation).name.replace("_", "")](graph, value)


def _mlp(graph: Writer, value: str, program: Program, cells: _Cells) -> str:
    sizes = program.sizes.tolist()
    for depth in range(len(sizes) - 1):
        value = activated(graph, value, program.activation if depth else LINEAR)
        value = cells.dense(value, *sizes[depth : depth + 2])
    return value


def _ctrnn(graph: Writer, value: str, program: Program, cells: _Cells) -> str:
    inputs, neurons, outputs, inplace = program.sizes.tolist()
    first, lower, upper = map(graph.constant, cells.take(3, neurons))
    # Every state starts at zero, so a second one tells the first step from the others.
    (state, name), (begun, flag) = _state(graph, neurons), _state(graph, 1)
    one = graph.constant(1)
    graph.output(flag, graph.node("Max", begun, one), 1)
    state = graph.node("Add", state, graph.node("Mul", graph.node("Sub", one, begun), first))
    active = activated(graph, state, program.activation)
    seen = _rescale(graph, value, program._replace(constants=program.constants[2:]), cells)
    drive = cells.dense(graph.node("Concat", seen, active, axis=1), inputs + neurons, neurons)
    change = graph.node("Mul", drive, graph.constant(program.constants[0]))
    state = graph.node("Add", active if inplace else state, change)
    state = graph.output(name, graph.node("Min", graph.node("Max", state, lower), upper), neurons)
    return graph.clip(cells.dense(state, neurons, outputs), -float(SATURATED), float(SATURATED))


def _recurrent(graph: Writer, value: str, program: Program, cells: _Cells) -> str:
    inputs, size, outputs, layers, gates, memory = program.sizes.tolist()
    cells.take(memory)
    for _ in range(layers):
        state, name = _state(graph, size)
        fed, kept = cells.dense(value, inputs, gates), cells.dense(state, size, gates)
        if program.kind == Kind.LSTM:
            cell, cell_name = _state(graph, size)
            value, cell = graph.lstm(graph.node("Add", fed, kept), cell, size)
            graph.output(cell_name, cell, size)
        elif program.kind == Kind.GRU:
            value = _gru(graph, fed, kept, state, size)
        else:
            value = activated(graph, graph.node("Add", fed, kept), program.activation)
        value, inputs = graph.output(name, value, size), size
    return cells.dense(value, size, outputs) if outputs else value


def _gru(graph: Writer, fed: str, kept: str, state: str, size: int) -> str:
    def gate(value: str, k: int) -> str:
        return graph.columns(value, k * size, (k + 1) * size)

    opened = graph.node("Sigmoid", graph.node("Add", fed, kept))
    recalled = graph.node("Mul", gate(opened, 0), gate(kept, 2))
    new = graph.node("Tanh", graph.node("Add", gate(fed, 2), recalled))
    return graph.node("Add", new, graph.node("Mul", gate(opened, 1), graph.node("Sub", state, new)))


def _windows(graph: Writer, value: str, program: Program, cells: _Cells) -> str:
    depth, height, width, maps, _, _, kernel, stride, is_last = program.sizes.tolist()
    shape = (height, width, depth) if is_last else (depth, height, width)
    value = graph.node("Reshape", value, graph.constant([1, *shape], np.int64))
    if is_last:
        value = graph.node("Transpose", value, perm=[0, 3, 1, 2])
    window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2}
    if program.kind == Kind.MAX_POOL:
        return graph.node("Flatten", graph.node("MaxPool", value, **window))
    tensors = cells.take(maps, depth, kernel, kernel), cells.take(maps)
    return graph.node("Flatten", graph.node("Conv", value, *map(graph.constant, tensors), **window))


def _rescale(graph: Writer, value: str, program: Program, cells: _Cells) -> str:
    if not len(program.constants):
        return value
    scales, shifts = map(graph.constant, program.constants.reshape(-1, 2).T)
    return graph.node("Add", graph.node("Mul", value, scales), shifts)


def _state(graph: Writer, size: int) -> tuple[str, str]:
    """A new input, and the name of the output that gives its next value."""
    number = len(graph.inputs)
    return graph.input(f"{STATE_IN}_{number}", [size]), f"{STATE_OUT}_{number}"


_KINDS: dict[int, Callable[[Writer, str, Program, _Cells], str]] = {
    Kind.MLP: _mlp,
    Kind.CTRNN: _ctrnn,
    Kind.CONV: _windows,
    Kind.MAX_POOL: _windows,
    Kind.RESCALE: _rescale,
}
