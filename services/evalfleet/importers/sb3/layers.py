"""Takes a network's layers out of its state dict, so that any tensor left over is noticed."""

import re
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalfleet.importers.torch_file import Tensors
from evalfleet.spec.errors import CheckpointError

# What `torch.compile` and `DataParallel` put in the names of what they wrap.
_WRAPPED = re.compile(r"(?<![^.])(?<!extractors\.)(_orig_mod|module)\.")
_FOR_TRAINING_ONLY = re.compile(
    r"(mlp_extractor\.value_net|value_net|(critic|actor|q_net|quantile_net)_target|critic"
    r"|lstm_critic|vf_features_extractor|(actor\.)?sde_features_extractor)\..*"
)


class Layer(NamedTuple):
    weight: NDArray[Any]
    bias: NDArray[Any] | None


class LstmLayer(NamedTuple):
    of_input: Layer
    of_state: Layer


def for_acting(tensors: Tensors) -> Tensors:
    plain = {_WRAPPED.sub("", name): tensor for name, tensor in tensors.items()}
    return {name: one for name, one in plain.items() if not _FOR_TRAINING_ONLY.fullmatch(name)}


def take_layer(tensors: Tensors, name: str) -> Layer:
    return Layer(_take(tensors, f"{name}.weight"), tensors.pop(f"{name}.bias", None))


def take_sequence(tensors: Tensors, name: str) -> list[Layer]:
    """The layers of an `nn.Sequential` in which they alternate with activations."""
    layers: list[Layer] = []
    while f"{name}.{2 * len(layers)}.weight" in tensors:
        layers.append(take_layer(tensors, f"{name}.{2 * len(layers)}"))
    return layers


def take_lstm(tensors: Tensors, name: str) -> list[LstmLayer]:
    layers: list[LstmLayer] = []
    while not layers or f"{name}.weight_ih_l{len(layers)}" in tensors:
        ends = f"ih_l{len(layers)}", f"hh_l{len(layers)}"
        pair = (
            Layer(_take(tensors, f"{name}.weight_{end}"), tensors.pop(f"{name}.bias_{end}", None))
            for end in ends
        )
        layers.append(LstmLayer(*pair))
    return layers


def take_renormalized(tensors: Tensors, name: str, last: Layer, epsilon: float) -> list[Layer]:
    """CrossQ's layers and then `last`. A frozen batch norm is linear, so each joins the next."""
    layers: list[Layer] = []
    while f"{name}.{3 * len(layers) + 1}.weight" in tensors:
        layers.append(take_layer(tensors, f"{name}.{3 * len(layers) + 1}"))
    joined = []
    for depth, (weight, bias) in enumerate([*layers, last]):
        tensors.pop(f"{name}.{3 * depth}.steps", None)
        mean, var, scale, shift = (
            _take(tensors, f"{name}.{3 * depth}.{part}").astype(np.float64)
            for part in ("ra_mean", "ra_var", "scale", "bias")
        )
        gain = scale / np.sqrt(var + epsilon)
        joined.append(Layer(weight * gain, bias + weight @ (shift - mean * gain)))
    return joined


def check_chain(layers: list[Layer]) -> None:
    shapes = [weight.shape for weight, _ in layers]
    biases = [None if bias is None else bias.shape for _, bias in layers]
    if (
        {len(shape) for shape in shapes} != {2}
        or any(before[0] != after[1] for before, after in pairwise(shapes))
        or biases not in ([shape[:1] for shape in shapes], [None] * len(layers))
    ):
        raise CheckpointError(
            f"expected linear layers that fit, got weights {shapes!r:.200}, biases {biases!r:.200}"
        )


def _take(tensors: Tensors, name: str) -> NDArray[Any]:
    if name not in tensors:
        raise CheckpointError(f"expected a tensor {name!r}, got none")
    return tensors.pop(name)
