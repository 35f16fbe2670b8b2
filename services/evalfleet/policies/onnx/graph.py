"""Checks an ONNX model, and moves its weights to and from a row. It never runs one."""

import math
from collections.abc import Iterator

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from evalfleet.policies.network import check_cells
from evalfleet.policies.onnx.operators import ALLOWED
from evalfleet.policies.onnx.policy import Onnx
from evalfleet.spec import checks, limits
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.weights import Matrix

_STANDARD = ("", "ai.onnx")
_WEIGHT_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16)

# An input whose name starts with the first is fed the last step's output of the matching name.
STATE_IN, STATE_OUT = "state_in", "state_out"
# An input of this name is fed what that method of the environment gives.
MASKS = "env.action_masks"


def split(model: ModelProto, output: str | None) -> tuple[Onnx, Matrix]:
    """The part of the model that computes one output, the first by default, and its weights."""
    if not (names := action_outputs(model)):
        raise checks.invalid("the model", "a graph with an output", names)
    _check_tensors(model)
    if output is None:
        _check_operators(model)
    _keep_only(model, names[0] if output is None else checks.choice("output", output, names))
    _check_operators(model)
    _lift_constants(model)
    parts = []
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor)
        # A scalar is a setting, such as an exponent. An infinity is a bound or a mask.
        if tensor.data_type in _WEIGHT_TYPES and values.ndim and np.isfinite(values).all():
            parts.append(values.astype(np.float32).ravel())
            for name in ("raw_data", "float_data", "int32_data"):
                tensor.ClearField(name)
    for node in model.graph.node:  # Exporters write the paths of source files here.
        node.ClearField("doc_string")
        node.ClearField("metadata_props")
    policy = Onnx(model.SerializeToString(deterministic=True))
    row = np.concatenate([np.empty(0, np.float32), *parts])
    return policy, row if len(row) else np.zeros(Graph(policy).num_params, np.float32)


def action_outputs(model: ModelProto) -> list[str]:
    """The outputs that are no state."""
    states = _states(model).values()
    return [one.name for one in model.graph.output if one.name not in states]


def _states(model: ModelProto) -> dict[str, str]:
    outputs = {one.name for one in model.graph.output}
    names = (one.name for one in model.graph.input if one.name.startswith(STATE_IN))
    pairs = ((name, STATE_OUT + name.removeprefix(STATE_IN)) for name in names)
    return {name: output for name, output in pairs if output in outputs}


class Graph:
    """A policy's model. Raises InvalidJobError if it is not one that may run.

    Attributes:
        places: Where each tensor of weights lies in a row.
        inputs: Those that take the observation.
        output: The name of the one that gives the action.
        states: Each input that takes a state, with the name of the output that gives the next.
        masks: The input that takes the environment's masks of actions, if there is one.
    """

    def __init__(self, policy: Onnx) -> None:
        try:
            self.model = model = ModelProto.FromString(policy.graph)
        except DecodeError as error:
            raise InvalidJobError(f"policy.graph: expected an ONNX model, got: {error}") from None
        _check_tensors(model)
        _check_operators(model)
        if len(outputs := action_outputs(model)) != 1:
            raise checks.invalid("policy.graph", "one output", len(outputs))
        self.tensors = {tensor.name: tensor for tensor in model.graph.initializer}
        fed = {one.name: one for one in model.graph.input if one.name not in self.tensors}
        self.states = [(fed.pop(name), to) for name, to in _states(model).items() if name in fed]
        self.masks = fed.pop(MASKS, None)
        self.output, self.inputs = outputs[0], [*fed.values()]
        self.places, end = dict[str, slice](), 0
        for name, tensor in self.tensors.items():
            has_values = tensor.raw_data or tensor.float_data or tensor.int32_data
            if tensor.data_type in _WEIGHT_TYPES and not has_values:
                self.places[name] = slice(end, end := end + math.prod(map(abs, tensor.dims)))
        self.num_params = check_cells(max(end, 1))  # A row is never empty.
        self._check_sizes()

    def with_weights(self, row: Matrix) -> bytes:
        whole = ModelProto()
        whole.CopyFrom(self.model)
        for tensor in whole.graph.initializer:
            if place := self.places.get(tensor.name):
                dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
                tensor.raw_data = row[place].astype(dtype).tobytes()
        return whole.SerializeToString()

    def _check_sizes(self) -> None:
        """As far as they are known before it runs. A worker's memory budget covers the rest."""
        try:
            inferred = onnx.shape_inference.infer_shapes(self.model, data_prop=True).graph
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise InvalidJobError(f"the model is not valid ONNX: {error}") from None
        for value in (*inferred.input, *inferred.value_info, *inferred.output):
            shape = [max(size, 1) for size in shape_of(value)]
            if value.name not in self.tensors and math.prod(shape) > limits.GRAPH_VALUES:
                field = f"the model's tensor {value.name!r:.60}"
                raise checks.invalid(field, f"at most {limits.GRAPH_VALUES:,} values", shape)


def shape_of(value: onnx.ValueInfoProto) -> tuple[int, ...]:
    """0 stands for a size that the model leaves open."""
    return tuple(max(one.dim_value, 0) for one in value.type.tensor_type.shape.dim)


def _check_tensors(model: ModelProto) -> None:
    if model.functions or model.graph.sparse_initializer:
        raise InvalidJobError("the model: expected no functions of its own and no sparse tensors")
    for tensor in _tensors(model):
        if tensor.data_location == TensorProto.EXTERNAL or tensor.external_data:
            raise InvalidJobError(
                f"the model's tensor {tensor.name!r:.60}: expected its values in the model, got "
                "external data, which names a file. Export it whole, as "
                "torch.onnx.export(..., external_data=False) does"
            )


def _tensors(model: ModelProto) -> Iterator[TensorProto]:
    yield from model.graph.initializer
    for attribute in (one for node in model.graph.node for one in node.attribute):
        yield from (attribute.t, *attribute.tensors)
        for sparse in (attribute.sparse_tensor, *attribute.sparse_tensors):
            yield from (sparse.values, sparse.indices)


def _check_operators(model: ModelProto) -> None:
    from_shapes: set[str] = set()
    for node in model.graph.node:
        if node.op_type == "Shape" or from_shapes.intersection(node.input):
            from_shapes.update(node.output)
        if node.domain not in _STANDARD:
            field = f"the model's operator {node.op_type!r:.60}"
            raise checks.invalid(field, "ONNX's own domain, and no custom one", node.domain)
        if node.op_type == "ConstantOfShape" and not from_shapes.issuperset(node.input):
            expected = "a shape that comes from another tensor's"
            raise checks.invalid("the model's ConstantOfShape", expected, [*node.input])
        has_graph = any(one.HasField("g") or one.graphs for one in node.attribute)
        if node.op_type not in ALLOWED or has_graph:
            expected = "operators that are allowed (see docs/how-to/score-an-onnx-model.md)"
            raise checks.invalid("the model", expected, node.op_type)


def _keep_only(model: ModelProto, output: str) -> None:
    outputs = {output, *_states(model).values()}
    graph, needed, nodes = model.graph, {*outputs}, list[NodeProto]()
    for node in reversed(graph.node):  # The format lists them in an order in which they can run.
        if needed.intersection(node.output):
            needed.update(filter(None, node.input))
            nodes.append(node)
    kept = helper.make_graph(
        nodes[::-1],
        "policy",
        [one for one in graph.input if one.name in needed],
        [one for one in graph.output if one.name in outputs],
        [one for one in graph.initializer if one.name in needed],
    )
    graph.CopyFrom(kept)
    standard = [one.version for one in model.opset_import if one.domain in _STANDARD]
    model.ClearField("opset_import")
    model.opset_import.extend(helper.make_opsetid("", version) for version in standard[:1])


def _lift_constants(model: ModelProto) -> None:
    """Some exporters write weights as Constant nodes."""
    graph = model.graph
    for place, node in reversed([*enumerate(graph.node)]):
        if node.op_type == "Constant" and [one.name for one in node.attribute] == ["value"]:
            tensor = graph.initializer.add()
            tensor.CopyFrom(node.attribute[0].t)
            tensor.name = node.output[0]
            del graph.node[place]
    model.ir_version = max(model.ir_version, 4)  # Before that, each had to be an input too.
