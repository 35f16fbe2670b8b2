"""Finds the part of a Stable-Baselines3 policy that acts."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from evalfleet.importers.sb3 import description
from evalfleet.importers.sb3.description import Data, class_name
from evalfleet.importers.sb3.layers import (
    Layer,
    LstmLayer,
    check_chain,
    for_acting,
    take_layer,
    take_lstm,
    take_renormalized,
    take_sequence,
)
from evalfleet.importers.torch_file import Tensors
from evalfleet.spec.errors import CheckpointError

_EXTRACTORS = re.compile(
    r"stable_baselines3\.common\.torch_layers\.((Flatten|Combined)Extractor|NatureCNN)"
)


@dataclass(frozen=True)
class Actor:
    """Inputs pass through `convolutions`, `lstm` and `layers`, in that order.

    Attributes:
        extractor: What the names of its features extractor's tensors start with.
        activation: The name of torch's class.
        spread: The arguments of `Gaussian`, where the agent samples as that does.
        convolutions: The layers of a NatureCNN, for each part of an observation that has one.
        exploration_rate, state_dependent_noise: As in `Origin`.
    """

    layers: list[Layer]
    extractor: str
    activation: str = "ReLU"
    squashes: bool = False
    output_limit: float | None = None
    spread: dict[str, Any] | None = None
    exploration_rate: float | None = None
    state_dependent_noise: bool = False
    convolutions: dict[str | None, list[Layer]] = field(default_factory=dict)
    lstm: list[LstmLayer] = field(default_factory=list)
    is_masked: bool = False


def actor_of(data: Data, tensors: Tensors) -> Actor:
    """Raises CheckpointError."""
    module, options = data["policy_class"]["__module__"], data["policy_kwargs"]
    if module not in _FAMILIES:
        raise CheckpointError(
            f"cannot represent a policy of {module!r:.100}. Supported: the stock policies of "
            "Stable-Baselines3 and sb3-contrib."
        )
    extractor = options.get("features_extractor_class")
    if extractor and not _EXTRACTORS.fullmatch(class_name(extractor)):
        raise CheckpointError(f"cannot represent the features extractor {class_name(extractor)}")
    actor = _FAMILIES[module](data, left := for_acting(tensors))
    for part in description.observations(data):
        name = actor.extractor + ("" if part.key is None else f".extractors.{part.key}")
        if layers := take_sequence(left, f"{name}.cnn"):
            actor.convolutions[part.key] = [*layers, take_layer(left, f"{name}.linear.0")]
    if left:
        raise CheckpointError(f"cannot represent a network with a tensor {next(iter(left))!r:.100}")
    check_chain(actor.layers)
    if activation := options.get("activation_fn"):
        name = class_name(activation).removeprefix("torch.nn.modules.activation.")
        actor = replace(actor, activation=name)
    return actor if len(actor.layers) > 1 else replace(actor, activation="Tanh")  # It is not used.


def _actor_critic(data: Data, tensors: Tensors) -> Actor:
    layers = [
        *take_sequence(tensors, "mlp_extractor.shared_net"),
        *take_sequence(tensors, "mlp_extractor.policy_net"),
        take_layer(tensors, "action_net"),
    ]
    extractor = "features_extractor"
    if any(name.startswith("pi_features_extractor.") for name in tensors):  # The same, again
        for name in [name for name in tensors if name.startswith(f"{extractor}.")]:
            del tensors[name]
        extractor = "pi_features_extractor"
    log_std = tensors.pop("log_std", None)
    is_plain = log_std is not None and log_std.ndim == 1  # gSDE has a matrix here.
    return Actor(
        layers,
        extractor,
        activation="Tanh",
        squashes=data["policy_kwargs"].get("squash_output", False),
        spread={"log_std": np.asarray(log_std).tolist()} if is_plain else None,
        state_dependent_noise=log_std is not None and not is_plain,
    )


def _recurrent(data: Data, tensors: Tensors) -> Actor:
    return replace(_actor_critic(data, tensors), lstm=take_lstm(tensors, "lstm_actor"))


def _maskable(data: Data, tensors: Tensors) -> Actor:
    return replace(_actor_critic(data, tensors), is_masked=True)


def _dqn(data: Data, tensors: Tensors, name: str = "q_net") -> Actor:
    layers = take_sequence(tensors, f"{name}.{name}") or [take_layer(tensors, f"{name}.{name}.0")]
    rate = float(data.get("exploration_rate", 0))
    return Actor(layers, f"{name}.features_extractor", exploration_rate=rate)


def _qrdqn(data: Data, tensors: Tensors) -> Actor:
    """It acts on the mean of each action's quantiles, which is a linear layer too."""
    actor, actions = _dqn(data, tensors, "quantile_net"), description.action(data).size
    parts: Any = actor.layers[-1]
    means = (part.reshape(-1, actions, *part.shape[1:]).mean(0, np.float64) for part in parts)
    return replace(actor, layers=[*actor.layers[:-1], Layer(*means)])


def _td3(_: Data, tensors: Tensors) -> Actor:
    layers = take_sequence(tensors, "actor.mu")
    return Actor(layers, "actor.features_extractor", squashes=True, exploration_rate=0)


def _sac(data: Data, tensors: Tensors) -> Actor:
    options, limit = data["policy_kwargs"], None
    if has_sde := tensors.pop("actor.log_std", None) is not None:
        clamped = "actor.mu.0.weight" in tensors
        limit = float(options.get("clip_mean", 2.0)) if clamped else None
        head = take_layer(tensors, "actor.mu.0" if clamped else "actor.mu")
    else:
        heads: Any = take_layer(tensors, "actor.mu"), take_layer(tensors, "actor.log_std")
        head = Layer(*map(np.concatenate, zip(*heads, strict=True)))
    if "actor.latent_pi.0.ra_mean" in tensors:
        epsilon = float(options.get("batch_norm_eps", 0.001))
        layers = take_renormalized(tensors, "actor.latent_pi", head, epsilon)
    else:
        layers = [*take_sequence(tensors, "actor.latent_pi"), head]
    return Actor(
        layers,
        "actor.features_extractor",
        squashes=True,
        output_limit=limit,
        spread=None if has_sde else {"log_std": None},
        state_dependent_noise=has_sde,
    )


def _ars(data: Data, tensors: Tensors) -> Actor:
    linear = "ARSLinearPolicy" in data["policy_class"]["__init__"]
    layers = take_sequence(tensors, "action_net") or [take_layer(tensors, "action_net")]
    squashes = data["policy_kwargs"].get("squash_output", not linear)
    return Actor(layers, "features_extractor", squashes=squashes, exploration_rate=0)


_FAMILIES: dict[str, Callable[[Data, Tensors], Actor]] = {
    "stable_baselines3.common.policies": _actor_critic,
    "stable_baselines3.dqn.policies": _dqn,
    "stable_baselines3.sac.policies": _sac,
    "stable_baselines3.td3.policies": _td3,
    "sb3_contrib.ars.policies": _ars,
    "sb3_contrib.common.maskable.policies": _maskable,
    "sb3_contrib.common.recurrent.policies": _recurrent,
    "sb3_contrib.crossq.policies": _sac,
    "sb3_contrib.qrdqn.policies": _qrdqn,
    "sb3_contrib.tqc.policies": _sac,
}
