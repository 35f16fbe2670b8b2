"""Writes an actor as an ONNX graph, which takes one observation at a time."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from evalfleet.importers.sb3.actor import Actor
from evalfleet.importers.sb3.layers import Layer, LstmLayer
from evalfleet.importers.sb3.vecnormalize import Statistics
from evalfleet.policies.onnx.graph import MASKS, STATE_IN, STATE_OUT, Graph, split
from evalfleet.policies.onnx.policy import Onnx
from evalfleet.policies.origin import Origin, Part
from evalfleet.spec.errors import CheckpointError
from evalfleet.spec.weights import Matrix, as_matrix

_OPSET, _IR_VERSION = 20, 9
_STRIDES = 4, 2, 1  # Those of a NatureCNN, which its tensors do not tell.
_MASKED = -1e8  # The logit that sb3-contrib gives to an action that is not allowed.


class _Writer:
    """Each method gives the name of the value that it adds."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.tensors: list[TensorProto] = []
        self.inputs: list[ValueInfoProto] = []
        self.outputs: list[ValueInfoProto] = []

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"/node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def constant(self, values: Any, dtype: Any = np.float32) -> str:
        name = f"/tensor{len(self.tensors)}"
        self.tensors.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def input(self, name: str, shape: Sequence[int], kind: int = TensorProto.FLOAT) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, kind, [1, *shape]))
        return name

    def output(self, name: str, value: str) -> str:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
        return value

    def layer(self, operator: str, value: str, layer: Layer, **attributes: Any) -> str:
        tensors = [as_matrix(one.ravel()).reshape(one.shape) for one in layer if one is not None]
        return self.node(operator, value, *map(self.constant, tensors), **attributes)

    def linear(self, value: str, layer: Layer) -> str:
        return self.layer("Gemm", value, layer, transB=1)

    def clip(self, value: str, low: float, high: float, dtype: Any = np.float32) -> str:
        return self.node("Clip", value, self.constant(low, dtype), self.constant(high, dtype))

    def columns(self, value: str, start: int, stop: int, step: int = 1) -> str:
        bounds = (self.constant([one], np.int64) for one in (start, stop, 1, step))
        return self.node("Slice", value, *bounds)


def _operator(name: str) -> Callable[[_Writer, str], str]:
    return lambda graph, value: graph.node(name, value)


# By the names of torch's classes, each with its default arguments.
_ACTIVATIONS: dict[str, Callable[[_Writer, str], str]] = {
    **{name: _operator(name) for name in ("Tanh", "Sigmoid", "Mish", "Softplus", "Softsign")},
    **{name: _operator(name.title()) for name in ("ReLU", "ELU", "GELU", "SELU", "CELU")},
    "LeakyReLU": _operator("LeakyRelu"),
    "Hardswish": _operator("HardSwish"),
    "SiLU": lambda graph, value: graph.node("Mul", value, graph.node("Sigmoid", value)),
    "Hardtanh": lambda graph, value: graph.clip(value, -1, 1),
    "ReLU6": lambda graph, value: graph.clip(value, 0, 6),
    "torch.nn.modules.linear.Identity": _operator("Identity"),
}


def as_graph(
    actor: Actor, origin: Origin, images: Collection[str | None], statistics: Statistics | None
) -> tuple[Onnx, Matrix]:
    """`images` are the keys of the parts that are divided by 255. Raises CheckpointError."""
    if actor.activation not in _ACTIVATIONS:
        supported = ", ".join(name.rpartition(".")[2] for name in _ACTIVATIONS)
        raise CheckpointError(
            f"cannot represent the activation {actor.activation}. Supported: {supported}."
        )
    graph, features = _Writer(), []
    for part in origin.observations:
        value = _observed(graph, part, statistics)
        if part.key in images:
            value = graph.node("Div", value, graph.constant(255))
        layers = actor.convolutions.get(part.key)
        features.append(_cnn(graph, value, layers) if layers else graph.node("Flatten", value))
    value = graph.node("Concat", *features, axis=1)
    for depth, lstm in enumerate(actor.lstm):
        value = _lstm(graph, value, lstm, depth)
    for layer in actor.layers[:-1]:
        value = _ACTIVATIONS[actor.activation](graph, graph.linear(value, layer))
    value = graph.linear(value, actor.layers[-1])
    if actor.output_limit:
        value = graph.clip(value, -actor.output_limit, actor.output_limit)
    if actor.is_masked:
        value = _masked(graph, value, len(actor.layers[-1].weight), origin.action)
    graph.output("/outputs", value)
    model = helper.make_model(
        helper.make_graph(graph.nodes, "policy", graph.inputs, graph.outputs, graph.tensors),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    policy, weights = split(model, None)
    Graph(policy)  # What a worker would refuse is refused now.
    return policy, weights


def _observed(graph: _Writer, part: Part, statistics: Statistics | None) -> str:
    name = "/observation" if part.key is None else part.key
    if not statistics or part.key not in statistics.moments:
        return graph.input(name, part.shape if part.kind == "Box" else [part.size])
    mean, var = statistics.moments[part.key]
    value = graph.input(name, part.shape, TensorProto.DOUBLE)
    value = graph.node("Sub", value, graph.constant(mean, np.float64))
    value = graph.node("Div", value, graph.constant(np.sqrt(var + statistics.epsilon), np.float64))
    value = graph.clip(value, -statistics.clip, statistics.clip, np.float64)
    return graph.node("Cast", value, to=TensorProto.FLOAT)


def _cnn(graph: _Writer, value: str, layers: list[Layer]) -> str:
    for layer, stride in zip(layers[:-1], _STRIDES, strict=True):
        value = graph.node("Relu", graph.layer("Conv", value, layer, strides=[stride, stride]))
    return graph.node("Relu", graph.linear(graph.node("Flatten", value), layers[-1]))


def _lstm(graph: _Writer, value: str, layer: LstmLayer, depth: int) -> str:
    size = layer.of_state.weight.shape[1]
    hidden, cell = (graph.input(f"{STATE_IN}/{name}{depth}", [size]) for name in "hc")
    parts = graph.linear(value, layer.of_input), graph.linear(hidden, layer.of_state)
    gates = graph.node("Add", *parts)
    admit, keep, candidate, show = (
        graph.node(function, graph.columns(gates, k * size, (k + 1) * size))
        for k, function in enumerate(("Sigmoid", "Sigmoid", "Tanh", "Sigmoid"))
    )
    cell = graph.node("Add", graph.node("Mul", keep, cell), graph.node("Mul", admit, candidate))
    hidden = graph.node("Mul", show, graph.node("Tanh", cell))
    graph.output(f"{STATE_OUT}/c{depth}", cell)
    return graph.output(f"{STATE_OUT}/h{depth}", hidden)


def _masked(graph: _Writer, logits: str, count: int, action: Part) -> str:
    allowed = graph.input(MASKS, [count], TensorProto.BOOL)
    logits = graph.node("Where", allowed, logits, graph.constant(_MASKED))
    if action.kind != "MultiBinary":
        return logits
    # There each bit is a choice of two, and here it has one logit.
    return graph.node("Sub", *(graph.columns(logits, first, count, 2) for first in (1, 0)))
