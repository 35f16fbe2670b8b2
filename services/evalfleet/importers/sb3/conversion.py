"""Makes an actor a policy: an MLP where that can hold it, and otherwise an ONNX graph."""

from dataclasses import replace
from typing import Any

import numpy as np

from evalfleet.importers.sb3 import description
from evalfleet.importers.sb3.actor import Actor, actor_of
from evalfleet.importers.sb3.description import Data
from evalfleet.importers.sb3.vecnormalize import Statistics, read_statistics
from evalfleet.importers.torch_file import Tensors
from evalfleet.policies import MLP, Gaussian, Normalized
from evalfleet.policies.onnx.policy import require
from evalfleet.policies.origin import Origin, Part
from evalfleet.spec.errors import CheckpointError
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import Matrix, as_matrix, check_shape

# All that `convert` reads of an archive's `data`. Only DQN and QR-DQN have the last.
DATA_FIELDS = (
    *("policy_class", "policy_kwargs", "observation_space", "action_space"),
    "exploration_rate",
)
_MLP_ACTIVATIONS: dict[str, Any] = {
    **{name: name.lower() for name in ("Tanh", "ReLU", "ELU", "GELU", "SiLU", "Sigmoid")},
    "LeakyReLU": "leaky_relu",
}


def convert_live(data: Data, tensors: Tensors, statistics: bytes | None) -> tuple[Policy, Matrix]:
    """For a model in memory, with its `VecNormalize` pickled."""
    return convert(data, tensors, read_statistics(statistics) if statistics else None)


def convert(data: Data, tensors: Tensors, statistics: Statistics | None) -> tuple[Policy, Matrix]:
    """The policy and its `(n,)` weights. Raises CheckpointError."""
    actor, parts = actor_of(data, tensors), description.observations(data)
    statistics = statistics and statistics.fitted(parts)
    scales = data["policy_kwargs"].get("normalize_images", True)
    images = [part.key for part in parts if scales and description.is_image(part)]
    normalized = statistics.moments if statistics else {}
    origin = Origin(
        # The bounds of a normalised image are no longer the environment's.
        tuple(replace(one, low=(), high=()) if one.key in normalized else one for one in parts),
        description.action(data),
        actor.exploration_rate,
        actor.state_dependent_noise,
    )
    output: Any = "tanh" if actor.squashes and origin.action.kind == "Box" else "clip"
    policy: Policy
    if is_mlp := not images and _is_mlp(actor) and _has_one_clip(parts, statistics):
        policy, weights = _as_mlp(actor, origin, output)
    else:
        require("onnx", "to stand for this agent")
        from evalfleet.importers.sb3.graph import as_graph

        graph, weights = as_graph(actor, origin, images, statistics)
        policy = replace(graph, output=output, origin_json=origin.to_json())
    if actor.spread is not None:
        policy = Gaussian(policy, **actor.spread)
    return _normalized(policy, parts, statistics) if statistics and is_mlp else policy, weights


def _is_mlp(actor: Actor) -> bool:
    has_more = actor.convolutions or actor.lstm or actor.is_masked
    return not has_more and actor.activation in _MLP_ACTIVATIONS


def _has_one_clip(parts: tuple[Part, ...], statistics: Statistics | None) -> bool:
    """`Normalized` clips all inputs, and would cut the values of a key that was left out."""
    return not statistics or all(
        part.key in statistics.moments or (part.kind != "Box" and statistics.clip >= 1)
        for part in parts
    )


def _as_mlp(actor: Actor, origin: Origin, output: Any) -> tuple[MLP, Matrix]:
    inputs, taken = sum(part.size for part in origin.observations), actor.layers[0].weight.shape[1]
    if taken != inputs:
        raise CheckpointError(f"expected a network of its spaces' {inputs} inputs, got {taken}")
    network = MLP(
        hidden=[len(layer.weight) for layer in actor.layers[:-1]],
        activation=_MLP_ACTIVATIONS[actor.activation],
        output=output,
        bias=actor.layers[0].bias is not None,
        output_limit=actor.output_limit,
        origin_json=origin.to_json(),
    )
    tensors = [tensor for layer in actor.layers for tensor in layer if tensor is not None]
    check_shape(1, sum(tensor.size for tensor in tensors))
    return network, as_matrix(np.concatenate([tensor.ravel() for tensor in tensors]))[0]


def _normalized(policy: Policy, parts: tuple[Part, ...], statistics: Statistics) -> Normalized:
    """The statistics that a discrete key is given change nothing."""
    neutral = [[0.0], [1 - statistics.epsilon]]
    mean, var = np.hstack(
        [
            statistics.moments[part.key].reshape(2, -1)
            if part.key in statistics.moments
            else np.broadcast_to(neutral, (2, part.size))
            for part in parts
        ]
    )
    return Normalized(policy, mean, var, epsilon=statistics.epsilon, clip=statistics.clip)
