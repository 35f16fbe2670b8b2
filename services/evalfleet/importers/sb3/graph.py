"""Writes an actor as an ONNX graph, which takes one observation at a time."""

from collections.abc import Collection
from typing import Any

import numpy as np
from onnx import TensorProto

from evalfleet.importers.sb3.actor import Actor
from evalfleet.importers.sb3.layers import Layer, LstmLayer
from evalfleet.importers.sb3.vecnormalize import Statistics
from evalfleet.policies.onnx.graph import MASKS, STATE_IN, STATE_OUT, Graph, split
from evalfleet.policies.onnx.policy import Onnx
from evalfleet.policies.onnx.writer import ACTIVATIONS, Writer
from evalfleet.policies.origin import Origin, Part
from evalfleet.spec.errors import CheckpointError
from evalfleet.spec.weights import Matrix, as_matrix

_STRIDES = 4, 2, 1  # Those of a NatureCNN, which its tensors do not tell.
_MASKED = -1e8  # The logit that sb3-contrib gives to an action that is not allowed.


def as_graph(
    actor: Actor, origin: Origin, images: Collection[str | None], statistics: Statistics | None
) -> tuple[Onnx, Matrix]:
    """`images` are the keys of the parts that are divided by 255. Raises CheckpointError."""
    if actor.activation not in ACTIVATIONS:
        supported = ", ".join(name.rpartition(".")[2] for name in ACTIVATIONS)
        raise CheckpointError(
            f"cannot represent the activation {actor.activation}. Supported: {supported}."
        )
    graph, features = Writer(), []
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
        value = ACTIVATIONS[actor.activation](graph, _linear(graph, value, layer))
    value = _linear(graph, value, actor.layers[-1])
    if actor.output_limit:
        value = graph.clip(value, -actor.output_limit, actor.output_limit)
    if actor.is_masked:
        value = _masked(graph, value, len(actor.layers[-1].weight), origin.action)
    graph.output("/outputs", value)
    policy, weights = split(graph.model(), None)
    Graph(policy)  # What a worker would refuse is refused now.
    return policy, weights


def _observed(graph: Writer, part: Part, statistics: Statistics | None) -> str:
    name = "/observation" if part.key is None else part.key
    if not statistics or part.key not in statistics.moments:
        return graph.input(name, part.shape if part.kind == "Box" else [part.size])
    mean, var = statistics.moments[part.key]
    value = graph.input(name, part.shape, TensorProto.DOUBLE)
    return graph.normalized(value, mean, np.sqrt(var + statistics.epsilon), statistics.clip)


def _layer(graph: Writer, operator: str, value: str, layer: Layer, **attributes: Any) -> str:
    tensors = [as_matrix(one.ravel()).reshape(one.shape) for one in layer if one is not None]
    return graph.node(operator, value, *map(graph.constant, tensors), **attributes)


def _linear(graph: Writer, value: str, layer: Layer) -> str:
    return _layer(graph, "Gemm", value, layer, transB=1)


def _cnn(graph: Writer, value: str, layers: list[Layer]) -> str:
    for layer, stride in zip(layers[:-1], _STRIDES, strict=True):
        value = graph.node("Relu", _layer(graph, "Conv", value, layer, strides=[stride, stride]))
    return graph.node("Relu", _linear(graph, graph.node("Flatten", value), layers[-1]))


def _lstm(graph: Writer, value: str, layer: LstmLayer, depth: int) -> str:
    size = layer.of_state.weight.shape[1]
    hidden, cell = (graph.input(f"{STATE_IN}/{name}{depth}", [size]) for name in "hc")
    parts = _linear(graph, value, layer.of_input), _linear(graph, hidden, layer.of_state)
    hidden, cell = graph.lstm(graph.node("Add", *parts), cell, size)
    graph.output(f"{STATE_OUT}/c{depth}", cell)
    return graph.output(f"{STATE_OUT}/h{depth}", hidden)


def _masked(graph: Writer, logits: str, count: int, action: Part) -> str:
    allowed = graph.input(MASKS, [count], TensorProto.BOOL)
    logits = graph.node("Where", allowed, logits, graph.constant(_MASKED))
    if action.kind != "MultiBinary":
        return logits
    # There each bit is a choice of two, and here it has one logit.
    return graph.node("Sub", *(graph.columns(logits, first, count, 2) for first in (1, 0)))
