"""Recognises a graph that is a plain MLP, so that the kernels can run it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from evalfleet.policies.interface import Interface, Rule
from evalfleet.policies.mlp import MLP
from evalfleet.policies.network import LEAKY_SLOPE, Network
from evalfleet.policies.onnx.graph import Graph, shape_of
from evalfleet.spec.errors import InvalidJobError, Unsupported
from evalfleet.spec.weights import Matrix

Places = NDArray[np.int64]  # in a row. -1 stands for a zero.

# Each operator's name as an activation, and the attributes that it must have to be that.
_ACTIVATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "Tanh": ("tanh", {}),
    "Relu": ("relu", {}),
    "Sigmoid": ("sigmoid", {}),
    "Elu": ("elu", {"alpha": 1.0}),
    "Gelu": ("gelu", {"approximate": b"none"}),
    "Swish": ("silu", {"alpha": 1.0}),
    "LeakyRelu": ("leaky_relu", {"alpha": float(np.float32(LEAKY_SLOPE))}),
}


@dataclass
class _Layer:
    matrix: Places  # (outputs, inputs)
    bias: Places
    activation: str | None = None


def as_mlp(graph: Graph, interface: Interface) -> tuple[MLP, Network]:
    """The same network, which takes the graph's rows. Raises Unsupported if it is no plain MLP."""
    if graph.states or graph.masks:
        raise Unsupported("it has a state, or takes masks of actions")
    reader = _Reader(graph, interface)
    layers = reader.read()
    *hidden, last = layers
    activations = {layer.activation for layer in hidden} or {"tanh"}
    if len(activations) > 1 or None in activations:
        raise Unsupported("its hidden layers do not all have one activation")
    if len(last.matrix) != interface.outputs:
        raise Unsupported("its outputs are not those of the action space")
    activation: Any = activations.pop()
    try:
        mlp = MLP([len(layer.matrix) for layer in hidden], activation, reader.output(last))
    except InvalidJobError as error:
        raise Unsupported(str(error)) from None
    places = np.concatenate([part.ravel() for one in layers for part in (one.matrix, one.bias)])
    network = mlp.network(interface)

    def unpack(weights: Matrix) -> Matrix:
        padded = np.zeros((len(weights), graph.num_params + 1), np.float32)
        padded[:, :-1] = weights[:, : graph.num_params]
        return network.unpack(padded[:, places])

    return mlp, replace(network, num_params=graph.num_params, unpack=unpack)


class _Reader:
    """Follows the one path from the input to the output."""

    def __init__(self, graph: Graph, interface: Interface) -> None:
        self._graph, self._interface = graph, interface
        self._layers: list[_Layer] = []
        self._weights = {
            name: np.arange(place.start, place.stop).reshape(tuple(graph.tensors[name].dims))
            for name, place in graph.places.items()
            if graph.tensors[name].data_type == TensorProto.FLOAT
        }
        self._scale, self._has_argmax = 1.0, False

    def read(self) -> list[_Layer]:
        graph, seen = self._graph, self._interface
        if (
            len(graph.inputs) != 1
            or graph.inputs[0].type.tensor_type.elem_type != TensorProto.FLOAT
        ):
            raise Unsupported("it does not have one float32 input")
        value, shape = graph.inputs[0].name, shape_of(graph.inputs[0])[1:]
        if shape not in (seen.shape, (seen.inputs,)):
            raise Unsupported("its input is not the observation")
        self._is_flat, nodes = len(shape) == 1, list(graph.model.graph.node)
        while nodes:
            node = nodes.pop(0)
            if value not in node.input and self._read_weights(node):
                continue
            if node.op_type == "Sigmoid" and nodes and _is_product(nodes[0], value, node.output[0]):
                node = helper.make_node("Swish", node.input, nodes.pop(0).output)
            if [*node.input].count(value) != 1 or self._has_argmax or not self._read(node, value):
                raise Unsupported(f"its {node.op_type} is no part of one")
            value = node.output[0]
        if not self._layers or value != graph.model.graph.output[0].name:
            raise Unsupported("it has no dense layer")
        return self._layers

    def output(self, last: _Layer) -> Any:
        """The `output` of an MLP that acts as the graph's ending does."""
        controls = self._interface.controls
        if last.activation is None and not self._has_argmax:
            return "clip"
        if not any(control.spread for control in controls):  # Noise would go in another place.
            (rule, _, low, *_), *others = controls
            if last.activation is None and (rule, low, others) == (Rule.ARGMAX, 0, []):
                return "clip"
            squashed = {(Rule.CLIP, -self._scale, self._scale)}
            is_squashed = {(one.rule, one.low, one.high) for one in controls} == squashed
            if last.activation == "tanh" and is_squashed and not self._has_argmax:
                return "tanh"
        raise Unsupported("it does not end as one does")

    def _read_weights(self, node: NodeProto) -> bool:
        if len(node.input) != 1 or (places := self._weights.get(node.input[0])) is None:
            return False
        if node.op_type == "Transpose":
            places = places.transpose(_attributes(node).get("perm"))
        self._weights[node.output[0]] = places
        return node.op_type in ("Transpose", "Identity")

    def _read(self, node: NodeProto, value: str) -> bool:
        given, last = _attributes(node), self._layers[-1] if self._layers else None
        others = [name for name in node.input if name and name != value]
        weights = [self._weights[name] for name in others if name in self._weights]
        is_open = last is not None and last.activation is None
        match node.op_type:
            case "Identity":
                return True
            case "Cast":
                return bool(given["to"] == TensorProto.FLOAT)
            case "Flatten":
                self._is_flat = True
                return bool(given.get("axis", 1) == 1)
            case "Gemm" | "MatMul" if node.input[0] == value and len(weights) == len(others) > 0:
                is_plain = _has_defaults(given, {"alpha": 1.0, "beta": 1.0, "transA": 0})
                matrix = weights[0] if given.get("transB") else weights[0].T
                return (
                    is_plain and self._add_layer(matrix) and all(map(self._add_bias, weights[1:]))
                )
            case "Add" if is_open and len(weights) == len(others) == 1:
                return self._add_bias(weights[0])
            case "Mul" if last and last.activation == "tanh" and len(others) == 1:
                tensor = self._graph.tensors.get(others[0])
                if tensor is None or tensor.dims:
                    return False
                self._scale *= float(numpy_helper.to_array(tensor))
                return True
            case "ArgMax" if last:
                self._has_argmax = True
                return given.get("axis") in (1, -1) and not given.get("select_last_index")
            case name if name in _ACTIVATIONS and last and is_open:
                last.activation, defaults = _ACTIVATIONS[name]
                return _has_defaults(given, defaults)
        return False

    def _add_layer(self, matrix: Places) -> bool:
        inputs = len(self._layers[-1].matrix) if self._layers else self._interface.inputs
        self._layers.append(_Layer(matrix, np.full(len(matrix), -1)))
        return self._is_flat and self._scale == 1 and matrix.shape[1:] == (inputs,)

    def _add_bias(self, bias: Places) -> bool:
        layer = self._layers[-1]
        fits = bias.shape in (layer.bias.shape, (1, *layer.bias.shape)) and (layer.bias < 0).all()
        layer.bias = bias.ravel()
        return bool(fits)


def _attributes(node: NodeProto) -> dict[str, Any]:
    return {one.name: helper.get_attribute_value(one) for one in node.attribute}


def _has_defaults(given: dict[str, Any], defaults: dict[str, Any]) -> bool:
    return all(given.get(name, value) == value for name, value in defaults.items())


def _is_product(node: NodeProto, *factors: str) -> bool:
    return node.op_type == "Mul" and sorted(node.input) == sorted(factors)
