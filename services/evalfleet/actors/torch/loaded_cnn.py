"""Recognises the graph of a loaded agent that is a plain CNN, which can then run in batches."""

import copy
import re
from dataclasses import replace
from typing import Any

from evalfleet.actors.sizing import SizedPolicy
from evalfleet.policies.cnn import CNN, channels_last
from evalfleet.policies.fitting import Fit
from evalfleet.policies.onnx.policy import Onnx

# As `importers.sb3.graph` writes an agent with one image, no statistics, no memory and no masks.
_OPERATORS = re.compile(r"Div (Conv Relu )+Flatten Gemm Relu Concat (Gemm Relu )*Gemm Identity")


def as_cnn(sized: SizedPolicy) -> SizedPolicy:
    """The same policy as a `CNN`, which takes the same rows. Any other is given back as it is."""
    if not isinstance(sized.policy, Onnx) or not sized.policy.origin_json:
        return sized
    if sized.agent.name or sized.fit.unrounded:  # A CNN plays neither a team nor such actions.
        return sized
    given, cnn = sized.agent.interface, _read(sized.graph, sized.policy.output)
    is_one_image = given.pixels and [part.key for part in given.observations] == [None]
    if not cnn or not is_one_image or channels_last(given.shape) != bool(sized.fit.layout):
        return sized
    twin = copy.copy(sized)
    twin.policy, twin.why_no_network = cnn, ""
    twin.interface = replace(sized.interface, shape=given.shape)  # The CNN transposes for itself.
    twin.fit = Fit(twin.interface, warnings=sized.fit.warnings)
    return twin


def _read(graph: Any, output: Any) -> CNN | None:
    from onnx import numpy_helper

    nodes = graph.model.graph.node
    if not _OPERATORS.fullmatch(" ".join(node.op_type for node in nodes)):
        return None
    convolutions = [node for node in nodes if node.op_type == "Conv"]
    dense = [node for node in nodes if node.op_type == "Gemm"]
    weights = [name for node in (*convolutions, *dense) for name in node.input[1:]]
    is_plain = (
        weights == [*graph.places]
        and len(weights) == 2 * len(convolutions + dense)
        and numpy_helper.to_array(graph.tensors[nodes[0].input[1]]) == 255
    )
    if not is_plain:
        return None
    filters, matrices = (
        [graph.tensors[node.input[1]].dims for node in layers] for layers in (convolutions, dense)
    )
    return CNN(
        channels=[shape[0] for shape in filters],
        kernels=[shape[2] for shape in filters],
        strides=[node.attribute[0].ints[0] for node in convolutions],
        hidden=[shape[0] for shape in matrices[:-1]],
        output=output,
    )
