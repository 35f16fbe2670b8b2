"""Writes an ONNX graph, which takes one observation at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

_OPSET, _IR_VERSION = 20, 9


class Writer:
    """Each method gives the name of the value that it adds."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.tensors: list[TensorProto] = []
        self.inputs: list[ValueInfoProto] = []
        self.outputs: list[ValueInfoProto] = []

    def model(self) -> ModelProto:
        return helper.make_model(
            helper.make_graph(self.nodes, "policy", self.inputs, self.outputs, self.tensors),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
        )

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

    def output(self, name: str, value: str, size: int | None = None) -> str:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        shape = [1, size] if size else None
        self.outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return value

    def clip(self, value: str, low: float, high: float, dtype: Any = np.float32) -> str:
        return self.node("Clip", value, self.constant(low, dtype), self.constant(high, dtype))

    def columns(self, value: str, start: int, stop: int, step: int = 1) -> str:
        bounds = (self.constant([one], np.int64) for one in (start, stop, 1, step))
        return self.node("Slice", value, *bounds)

    def normalized(self, value: str, mean: Any, deviation: Any, limit: float) -> str:
        """From float64, in which training did it, to float32."""
        value = self.node("Sub", value, self.constant(mean, np.float64))
        value = self.node("Div", value, self.constant(deviation, np.float64))
        return self.node("Cast", self.clip(value, -limit, limit, np.float64), to=TensorProto.FLOAT)

    def lstm(self, gates: str, cell: str, size: int) -> tuple[str, str]:
        """The next hidden state and the next cell, from gates in torch's order."""
        admit, keep, candidate, show = (
            self.node(function, self.columns(gates, k * size, (k + 1) * size))
            for k, function in enumerate(("Sigmoid", "Sigmoid", "Tanh", "Sigmoid"))
        )
        cell = self.node("Add", self.node("Mul", keep, cell), self.node("Mul", admit, candidate))
        return self.node("Mul", show, self.node("Tanh", cell)), cell


def _operator(name: str) -> Callable[[Writer, str], str]:
    return lambda graph, value: graph.node(name, value)


# By the names of torch's classes, each with its default arguments.
ACTIVATIONS: dict[str, Callable[[Writer, str], str]] = {
    **{name: _operator(name) for name in ("Tanh", "Sigmoid", "Mish", "Softplus", "Softsign")},
    **{name: _operator(name.title()) for name in ("ReLU", "ELU", "GELU", "SELU", "CELU")},
    "LeakyReLU": _operator("LeakyRelu"),
    "Hardswish": _operator("HardSwish"),
    "SiLU": lambda graph, value: graph.node("Mul", value, graph.node("Sigmoid", value)),
    "Hardtanh": lambda graph, value: graph.clip(value, -1, 1),
    "ReLU6": lambda graph, value: graph.clip(value, 0, 6),
    "torch.nn.modules.linear.Identity": _operator("Identity"),
}
