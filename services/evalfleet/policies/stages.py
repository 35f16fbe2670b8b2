"""The stages of a `Chain`. Each is a small network of its own, whose outputs feed the next."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from evalfleet.policies.cnn import channels_last
from evalfleet.policies.interface import LARGEST, Interface
from evalfleet.policies.network import (
    LINEAR,
    MLP_ACTIVATIONS,
    Kind,
    Network,
    Program,
    check_cells,
    layer_cells,
)
from evalfleet.policies.recurrent import GRU, LSTM, Elman
from evalfleet.spec import checks, limits
from evalfleet.spec.weights import Matrix

ActivationName = Literal["tanh", "relu", "elu", "gelu", "silu", "leaky_relu", "sigmoid"]
_CELLS = {"elman": Elman, "gru": GRU, "lstm": LSTM}


class Link(NamedTuple):
    """A stage, sized for its inputs. `activation` follows the network, whose outputs have `shape`.

    The shape of a map of features is `(channels, height, width)`.
    """

    network: Network
    shape: tuple[int, ...]
    activation: int = LINEAR


class Stage(ABC):
    @abstractmethod
    def link(self, seen: Interface, is_image: bool) -> Link:
        """`is_image` says that the inputs are laid out as the environment gives them."""


@dataclass(frozen=True)
class Dense(Stage):
    """Fully connected layers. A row holds each `(out, in)` matrix row by row, and then each bias.

    Args:
        size: The number of outputs. The default is as many as the action needs.
        activation: Applied after every layer, the last too. The default is none.
        hidden: The sizes of layers before the last.
        bias: Whether the layers have biases.
    """

    size: int | None = None
    activation: ActivationName | None = None
    _: KW_ONLY
    hidden: Sequence[int] = ()
    bias: bool = True

    def __post_init__(self) -> None:
        hidden = checks.integers("hidden", self.hidden, 1, limits.LAYER_WIDTH, most=limits.LAYERS)
        checks.set_fields(self, hidden=hidden, bias=checks.flag("bias", self.bias))
        _check_sizes(self, optional=["size"])
        _activation(self.activation)

    def link(self, seen: Interface, is_image: bool) -> Link:
        sizes = [seen.inputs, *self.hidden, self.size or seen.outputs]
        layers, activation = list(pairwise(sizes)), _activation(self.activation)
        ends = np.cumsum([n * m for n, m in layers] + [m * self.bias for _, m in layers])

        def unpack(weights: Matrix) -> Matrix:
            parts = np.split(weights, ends[:-1], axis=1)
            cells = [
                layer_cells(matrix.reshape(-1, m, n), bias if self.bias else None)
                for (n, m), matrix, bias in zip(layers, parts, parts[len(layers) :], strict=False)
            ]
            return np.concatenate(cells, axis=1)

        network = Network(
            program=_program(Kind.MLP, sum(sizes[:-1]), sizes)._replace(activation=activation),
            num_params=int(ends[-1]),
            cells=check_cells(sum((n + 1) * m for n, m in layers)),
            signals=sum(sizes),
            unpack=unpack,
        )
        return Link(network, (sizes[-1],), activation)


@dataclass(frozen=True)
class Recurrent(Stage):
    """`torch.nn.RNN`, `GRU` or `LSTM`, laid out as its `parameters_to_vector`.

    Its outputs are the last layer's state, which starts every episode at zero.

    Args:
        cell: Which of the three it is. Elman's has tanh.
        size: The size of each layer's state. The default is as many as the action needs.
        layers: How many layers are stacked.
        bias: Whether the layers have biases.
    """

    cell: Literal["elman", "gru", "lstm"] = "lstm"
    size: int | None = None
    _: KW_ONLY
    layers: int = 1
    bias: bool = True

    def __post_init__(self) -> None:
        checks.choice("cell", self.cell, _CELLS)
        _check_sizes(self, optional=["size"], most=limits.NEURONS)
        checked = LSTM(1, layers=self.layers, bias=self.bias)
        checks.set_fields(self, layers=checked.layers, bias=checked.bias)

    def link(self, seen: Interface, is_image: bool) -> Link:
        size = self.size or seen.outputs
        policy = _CELLS[self.cell](size, layers=self.layers, bias=self.bias)
        network = policy.network(with_outputs(seen, 0))
        return Link(replace(network, signals=network.signals + size), (size,))


@dataclass(frozen=True)
class Conv(Stage):
    """An unpadded convolution, laid out as the `parameters_to_vector` of `torch.nn.Conv2d`.

    Of an observation's first and last axis, the shorter holds the channels. The next stage gets
    the maps channel by channel.

    Args:
        channels: The number of maps that it makes.
        kernel: The side of its square kernel.
        stride: The step from one window to the next.
        activation: Applied to its outputs.
        bias: Whether each map has a bias.
    """

    channels: int
    kernel: int
    stride: int = 1
    _: KW_ONLY
    activation: ActivationName = "relu"
    bias: bool = True

    def __post_init__(self) -> None:
        _check_sizes(self, "channels", "kernel", "stride")
        checks.choice("activation", self.activation, MLP_ACTIVATIONS)
        checks.set_fields(self, bias=checks.flag("bias", self.bias))

    def link(self, seen: Interface, is_image: bool) -> Link:
        link = _windows(Kind.CONV, seen, is_image, self.kernel, self.stride, self.channels)
        filters = self.channels * int(link.network.program.sizes[0]) * self.kernel**2

        def unpack(weights: Matrix) -> Matrix:
            return np.pad(weights, [(0, 0), (0, 0 if self.bias else self.channels)])

        network = replace(
            link.network,
            num_params=filters + self.bias * self.channels,
            cells=check_cells(filters + self.channels),
            unpack=unpack,
        )
        return Link(network, link.shape, _activation(self.activation))


@dataclass(frozen=True)
class MaxPool(Stage):
    """The largest value in each window of each map, as `torch.nn.MaxPool2d`. It has no weights.

    Args:
        kernel: The side of a window.
        stride: The step from one window to the next. The default is the side.
    """

    kernel: int
    stride: int | None = None

    def __post_init__(self) -> None:
        _check_sizes(self, "kernel", optional=["stride"])

    def link(self, seen: Interface, is_image: bool) -> Link:
        return _windows(Kind.MAX_POOL, seen, is_image, self.kernel, self.stride or self.kernel)


@dataclass(frozen=True)
class Rescale(Stage):
    """Maps each bounded input onto plus and minus `to`, as pixels need. It has no weights.

    The outputs of an earlier stage count as bounded by plus and minus 1.
    """

    to: float = 1.0

    def __post_init__(self) -> None:
        checks.set_fields(self, to=checks.positive("to", self.to, LARGEST))

    def link(self, seen: Interface, is_image: bool) -> Link:
        constants = np.array(seen.scales_and_shifts(self.to), np.float32)
        program = _program(Kind.RESCALE, 0, [])._replace(constants=constants)
        return Link(_weightless(program, seen.inputs), seen.shape)


def with_outputs(seen: Interface, count: int) -> Interface:
    """For a network whose outputs are no action."""
    return replace(seen, controls=(), extra_outputs=count)


def _windows(
    kind: Kind, seen: Interface, is_image: bool, kernel: int, stride: int, channels: int = 0
) -> Link:
    if len(shape := seen.shape) not in (2, 3):
        raise checks.invalid("inputs", "an image of 2 or 3 axes", shape)
    is_last = is_image and channels_last(shape)
    depth, height, width = (shape[2], *shape[:2]) if is_last else (1, *shape)[-3:]
    if kernel > min(height, width):
        raise checks.invalid(
            "kernel", f"at most {min(height, width)} for the shape {shape}", kernel
        )
    maps = channels or depth, (height - kernel) // stride + 1, (width - kernel) // stride + 1
    first_output = seen.inputs * (1 + is_last)  # There is room to put the channels first.
    program = _program(kind, first_output, [depth, height, width, *maps, kernel, stride, is_last])
    return Link(_weightless(program, check_cells(first_output + math.prod(maps))), maps)


def _program(kind: Kind, first_output: int, sizes: list[int]) -> Program:
    arrays = np.array(sizes, np.int64), np.empty(0, np.float32), np.empty((0, 0))
    return Program(int(kind), LINEAR, first_output, *arrays)


def _weightless(program: Program, signals: int) -> Network:
    nothing: Callable[[Matrix], Matrix] = np.asarray
    return Network(program=program, num_params=0, cells=0, signals=signals, unpack=nothing)


def _activation(name: str | None) -> int:
    if name is None:
        return LINEAR
    return int(MLP_ACTIVATIONS[checks.choice("activation", name, MLP_ACTIVATIONS)])


def _check_sizes(
    stage: Stage, *names: str, optional: Sequence[str] = (), most: int = limits.LAYER_WIDTH
) -> None:
    for name in [*names, *(name for name in optional if getattr(stage, name) is not None)]:
        checks.set_fields(stage, **{name: checks.integer(name, getattr(stage, name), 1, most)})
