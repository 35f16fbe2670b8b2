"""Writes a policy as an ONNX file."""

import json
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from evalfleet.importers.files import File, as_path, replacing
from evalfleet.policies import CNN, CTRNN, Chain, Gaussian, Team
from evalfleet.policies.interface import Agent, Interface
from evalfleet.policies.network import Architecture
from evalfleet.policies.onnx.policy import require
from evalfleet.policies.own import checked_data
from evalfleet.policies.wrappers import find
from evalfleet.spec import checks
from evalfleet.spec.options import Setup
from evalfleet.spec.policy import Policy
from evalfleet.spec.spaces import Spaces
from evalfleet.spec.weights import as_matrix

METADATA_KEY, FORMAT_VERSION = "evalfleet", 1


def save_onnx(
    path: File,
    policy: Policy,
    weights: Any,
    spaces: Spaces,
    metadata: Mapping[str, Any] | None = None,
) -> None:
    """Write a built-in policy and one row of weights as an ONNX model. Needs the `onnx` extra.

    The input `observation` takes a batch of one. The output `action` is a Box action, or else a
    score for each choice. A recurrent policy also has inputs `state_in_N`, which start at zero
    and are then fed the outputs `state_out_N`. A warning names whatever the model leaves out.

    Args:
        spaces: The environment's, from `Fleet.spaces`.
        metadata: What `load` gives back. Its `env` and `options` become the agent's.

    Raises:
        InvalidJobError: The policy is of another kind, or does not fit the spaces or the weights.
        CheckpointError: The file cannot be written.
    """
    if as_path("path", path).suffix.lower() != ".onnx":
        raise checks.invalid("path", "a name that ends in .onnx", str(path))
    require("onnx", "to be written")
    from evalfleet.actors.sizing import SizedPolicy
    from evalfleet.envs.spaces import interface
    from evalfleet.policies.onnx.export import as_model

    expected = "a built-in network on the spaces that it was made for"
    if isinstance(checked_data(policy, "an ONNX file"), Team):
        raise checks.invalid("policy", expected, policy)
    if len(rows := as_matrix(weights)) != 1:
        raise checks.invalid("weights", "one candidate, shape (n,)", rows.shape)
    given = interface(spaces.observation, spaces.action)
    agent = Agent("", given, slice(None), slice(None))
    sized = SizedPolicy(policy, agent, Setup(env="", policy=policy))
    if not isinstance(sized.policy, Architecture | CNN) or sized.graph or sized.is_adapted:
        raise checks.invalid("policy", expected, policy)
    seen = sized.interface
    model = as_model(sized.policy, rows[0], given.shape, seen, sized.statistics, sized.context)
    about = {"format_version": FORMAT_VERSION, "metadata": dict(metadata or {})}
    model.metadata_props.add(key=METADATA_KEY, value=json.dumps(about))
    for difference in _differences(policy, sized.policy, seen):
        warnings.warn(f"{path}: {difference}", RuntimeWarning, stacklevel=2)
    with replacing(as_path("path", path)) as draft:
        draft.write_bytes(model.SerializeToString())


def _differences(policy: Policy, network: Policy, seen: Interface) -> Iterator[str]:
    stages = network.stages if isinstance(network, Chain) else [network]
    if any(isinstance(stage, CTRNN) and stage.noise for stage in stages):
        yield "the model leaves out the noise of the CTRNN"
    if find(policy, Gaussian):
        yield "the model gives the mean action, and leaves out the spread"
    reals = np.array([(one.low, one.high) for one in seen.controls if not one.rule]).reshape(-1, 2)
    if isinstance(stages[-1], CTRNN) and (reals * [-1, 1] < 1).any():
        yield "the CTRNN's actions can pass their bounds, but a loaded model's are clipped to them"
