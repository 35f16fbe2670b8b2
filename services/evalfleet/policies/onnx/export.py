"""A built-in policy and its weights, as a whole ONNX model."""

from itertools import groupby
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto

from evalfleet.policies.chain import Chain
from evalfleet.policies.cnn import CNN
from evalfleet.policies.interface import LIMIT, Interface, Rule
from evalfleet.policies.network import Architecture
from evalfleet.policies.onnx.networks import activated, add_network
from evalfleet.policies.onnx.writer import Writer
from evalfleet.policies.preprocessing import Statistics
from evalfleet.policies.stages import Conv, Dense, Link
from evalfleet.spec import checks
from evalfleet.spec.weights import Matrix


def as_model(
    policy: Architecture | CNN,
    row: Matrix,
    shape: tuple[int, ...],
    seen: Interface,
    statistics: Statistics,
    context: int,
) -> ModelProto:
    """Observations have `shape`. They are `seen` by the policy, after statistics and context."""
    graph, is_cnn = Writer(), isinstance(policy, CNN)
    policy = _as_chain(policy) if isinstance(policy, CNN) else policy
    whole = policy.network(seen)
    if len(row) != whole.num_params + context:
        raise checks.invalid("weights", f"shape ({whole.num_params + context},)", row.shape)
    kind = TensorProto.DOUBLE if statistics.size else TensorProto.FLOAT
    value = graph.input("observation", shape, kind)
    if len(shape) > 1:
        value = graph.node("Flatten", value)
    if statistics.size:
        value = graph.normalized(value, statistics[0], statistics[1], statistics[2, 0])
    if context:
        value = graph.node("Concat", value, graph.constant(row[None, -context:]), axis=1)
    if is_cnn and seen.pixels:
        value = graph.node("Div", value, graph.constant(255))
    for network, _, activation in (
        policy.links(seen) if isinstance(policy, Chain) else [Link(whole, ())]
    ):
        own, row = np.split(row, [network.num_params])
        value = activated(graph, add_network(graph, value, network, own), activation)
    size = seen.outputs - seen.extra_outputs
    graph.output("action", _action(graph, value, whole.program.controls, seen.outputs), size)
    graph.outputs.insert(0, graph.outputs.pop())
    return graph.model()


def _as_chain(cnn: CNN) -> Chain:
    """It has the same row."""
    windows = zip(cnn.channels, cnn.kernels, cnn.strides, strict=True)
    convolutions = [Conv(*sizes, activation=cnn.activation) for sizes in windows]
    hidden = [Dense(size, cnn.activation) for size in cnn.hidden]
    return Chain([*convolutions, *hidden, Dense()], cnn.output)


def _action(graph: Writer, outputs: str, controls: Any, count: int) -> str:
    """A real action as the environment takes it. A choice stays a score for each option."""
    parts, end = [], 0
    for rule, rows in groupby(controls, lambda control: control[0]):
        table = np.array([*rows])
        start, end = end, end + int(table[:, 1].sum())
        value = outputs if end - start == count else graph.columns(outputs, start, end)
        low, high = table[:, 2], table[:, 3]
        if np.isfinite(limit := table[0, LIMIT]):
            value = graph.clip(value, -limit, limit)
        if rule in (Rule.SQUASH, Rule.TANH):
            value = graph.node("Tanh", value)
        if rule == Rule.SQUASH:
            value = graph.node("Mul", value, graph.constant((high - low) / 2))
            value = graph.node("Add", value, graph.constant((high + low) / 2))
        if rule == Rule.CLIP:
            value = graph.node("Max", value, graph.constant(low))
            value = graph.node("Min", value, graph.constant(high))
        parts.append(value)
    return parts[0] if len(parts) == 1 else graph.node("Concat", *parts, axis=1)
