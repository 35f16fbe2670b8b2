"""Finds the part of a Stable-Baselines3 policy that acts, and lays it out as an MLP.

`data` is the archive's JSON. Only its readable fields are used, never a `:serialized:` one.
"""

import re
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalfleet.importers.torch_file import Tensors
from evalfleet.policies import MLP, Gaussian
from evalfleet.spec import checks
from evalfleet.spec.errors import CheckpointError
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import Matrix, as_matrix, check_shape

Data = Mapping[str, Any]

_ACTIVATIONS: dict[str, Literal["tanh", "relu"]] = {
    "torch.nn.modules.activation.Tanh": "tanh",
    "torch.nn.modules.activation.ReLU": "relu",
}
_FLATTENERS = re.compile(r"stable_baselines3\.common\.torch_layers\.(Flatten|Combined)Extractor")
_FOR_TRAINING_ONLY = re.compile(
    r"(mlp_extractor\.value_net|value_net|(critic|actor|q_net)_target|critic)\..*"
)


class Layer(NamedTuple):
    weight: NDArray[Any]
    bias: NDArray[Any] | None


class Actor(NamedTuple):
    """`spread` is the arguments of `Gaussian`, where the agent samples as that does."""

    layers: list[Layer]
    default_activation: Literal["tanh", "relu"] = "relu"
    squashes: bool = False
    output_limit: float | None = None
    spread: dict[str, Any] | None = None


def convert(data: Data, tensors: Tensors) -> tuple[Policy, Matrix, int]:
    """The policy, its weights and its count of inputs. Raises CheckpointError."""
    module = data["policy_class"]["__module__"]
    if module not in _FAMILIES:
        raise CheckpointError(
            f"cannot represent a policy of {module!r:.100}. "
            "Supported: the stock policies of PPO, A2C, TRPO, DQN, SAC, TQC, TD3, DDPG and ARS."
        )
    _check_inputs(data)
    left = {name: t for name, t in tensors.items() if not _FOR_TRAINING_ONLY.fullmatch(name)}
    actor = _FAMILIES[module](data, left)
    if left:
        raise CheckpointError(f"cannot represent a network with a tensor {next(iter(left))!r:.100}")
    _check_layers(actor.layers)

    hidden = [len(layer.weight) for layer in actor.layers[:-1]]
    network = MLP(
        hidden=hidden,
        activation=_activation(data, actor.default_activation) if hidden else "tanh",
        output="tanh" if actor.squashes and _is_box(data["action_space"]) else "clip",
        bias=actor.layers[0].bias is not None,
        output_limit=actor.output_limit,
    )
    parts = [part for layer in actor.layers for part in layer if part is not None]
    check_shape(1, sum(part.size for part in parts))
    weights = as_matrix(np.concatenate([part.ravel() for part in parts]))[0]
    policy = network if actor.spread is None else Gaussian(network, **actor.spread)
    return policy, weights, actor.layers[0].weight.shape[1]


def _actor_critic(data: Data, tensors: Tensors) -> Actor:
    layers = [
        *_take_sequence(tensors, "mlp_extractor.shared_net"),
        *_take_sequence(tensors, "mlp_extractor.policy_net"),
        _take_layer(tensors, "action_net"),
    ]
    log_std = tensors.pop("log_std", None)
    # gSDE's noise depends on the state, and has a matrix here.
    plain = log_std is not None and log_std.ndim == 1
    return Actor(
        layers,
        default_activation="tanh",
        squashes=data["policy_kwargs"].get("squash_output", False),
        spread={"log_std": np.asarray(log_std).tolist()} if plain else None,
    )


def _dqn(_: Data, tensors: Tensors) -> Actor:
    return Actor(_take_sequence(tensors, "q_net.q_net"))


def _td3(_: Data, tensors: Tensors) -> Actor:
    return Actor(_take_sequence(tensors, "actor.mu"), squashes=True)


def _sac(data: Data, tensors: Tensors) -> Actor:
    body = _take_sequence(tensors, "actor.latent_pi")
    if tensors.pop("actor.log_std", None) is not None:  # gSDE
        clamped = "actor.mu.0.weight" in tensors
        limit = float(data["policy_kwargs"].get("clip_mean", 2.0)) if clamped else None
        head = _take_layer(tensors, "actor.mu.0" if clamped else "actor.mu")
        return Actor([*body, head], squashes=True, output_limit=limit)
    heads: Any = _take_layer(tensors, "actor.mu"), _take_layer(tensors, "actor.log_std")
    head = Layer(*map(np.concatenate, zip(*heads, strict=True)))
    return Actor([*body, head], squashes=True, spread={"log_std": None})


def _ars(data: Data, tensors: Tensors) -> Actor:
    linear = "ARSLinearPolicy" in data["policy_class"]["__init__"]
    layers = _take_sequence(tensors, "action_net") or [_take_layer(tensors, "action_net")]
    return Actor(layers, squashes=data["policy_kwargs"].get("squash_output", not linear))


_FAMILIES: dict[str, Callable[[Data, Tensors], Actor]] = {
    "stable_baselines3.common.policies": _actor_critic,
    "stable_baselines3.dqn.policies": _dqn,
    "stable_baselines3.sac.policies": _sac,
    "stable_baselines3.td3.policies": _td3,
    "sb3_contrib.ars.policies": _ars,
    "sb3_contrib.tqc.policies": _sac,
}


def _take_layer(tensors: Tensors, name: str) -> Layer:
    if f"{name}.weight" not in tensors:
        raise CheckpointError(f"expected a tensor '{name}.weight', got none")
    return Layer(tensors.pop(f"{name}.weight"), tensors.pop(f"{name}.bias", None))


def _take_sequence(tensors: Tensors, name: str) -> list[Layer]:
    """The linear layers of an `nn.Sequential` in which they alternate with activations."""
    layers: list[Layer] = []
    while f"{name}.{2 * len(layers)}.weight" in tensors:
        layers.append(_take_layer(tensors, f"{name}.{2 * len(layers)}"))
    return layers


def _check_layers(layers: list[Layer]) -> None:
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


def _check_inputs(data: Data) -> None:
    options, space = data["policy_kwargs"], data["observation_space"]
    extractor = options.get("features_extractor_class")
    if extractor and not _FLATTENERS.fullmatch(_class_name(extractor)):
        raise CheckpointError(f"cannot represent the features extractor {_class_name(extractor)}")
    shape = space.get("_shape") or space.get("shape") or ()
    if _is_box(space) and len(shape) == 3 and space["dtype"] == "uint8":
        raise checks.invalid("observations", "vectors, not images", shape)
    for role in ("observation_space", "action_space"):
        # Stable-Baselines3 counts from 0 whatever the space says.
        if re.search("[1-9]", str(start := data[role].get("start", 0))):
            raise checks.invalid(f"{role}.start", "0", start)


def _activation(data: Data, default: Literal["tanh", "relu"]) -> Literal["tanh", "relu"]:
    if (given := data["policy_kwargs"].get("activation_fn")) is None:
        return default
    if (name := _class_name(given)) not in _ACTIVATIONS:
        raise CheckpointError(f"cannot represent the activation {name}. Supported: Tanh and ReLU.")
    return _ACTIVATIONS[name]


def _is_box(space: Data) -> bool:
    return _class_name(space[":type:"]).endswith(".Box")


def _class_name(text: str) -> str:
    found = re.fullmatch(r"<class '([\w.<>]{1,200})'>", text)
    return found[1] if found else f"{text!r:.200}"
