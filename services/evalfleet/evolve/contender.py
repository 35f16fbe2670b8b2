"""A policy with its weights, and the file that a run keeps it in."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.numpy

from evalfleet import Custom, Normalized, load_model, save_model
from evalfleet.importers.files import check_version, reading, replacing
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import Matrix

_FORMAT, _FORMAT_VERSION = "evalfleet-weights", 1


class Contender(NamedTuple):
    """What a model file holds, and all that the environment needs to run an episode."""

    policy: Policy
    weights: Matrix  # (n,)
    agent: str = ""  # of a team, whose own return counts. With none it is the whole return.

    def save(self, path: Path, metadata: Mapping[str, Any]) -> None:
        """No file holds code. Of a policy that is code, it holds `weights`, `mean` and `var`."""
        metadata = {**metadata, **({"agent": self.agent} if self.agent else {})}
        if not is_code(self.policy):
            return save_model(path, self.policy, self.weights, metadata)
        tensors = {"weights": np.ascontiguousarray(self.weights)}
        if isinstance(policy := self.policy, Normalized):
            tensors |= {"mean": np.array(policy.mean), "var": np.array(policy.var)}
        about = json.dumps({"format_version": _FORMAT_VERSION, "metadata": metadata})
        with replacing(path) as draft:
            draft.write_bytes(safetensors.numpy.save(tensors, {_FORMAT: about}))

    @classmethod
    def load(cls, path: Path, like: Policy | None = None) -> Self:
        """`like` is the run's policy, which a file of weights alone needs."""
        if not like or not is_code(like):
            policy, weights, metadata = load_model(path)
            return cls(policy, weights, metadata.get("agent", ""))
        with reading(path, "a run's file of weights"), safetensors.safe_open(path, "numpy") as file:
            about = json.loads(file.metadata()[_FORMAT])
            check_version(about["format_version"], _FORMAT_VERSION)
            tensors: dict[str, Any] = safetensors.numpy.load_file(path)
            weights = tensors.pop("weights")
            if isinstance(like, Normalized):
                like = replace(like, **tensors) if tensors else like.policy
            elif tensors:
                like = Normalized(like, tensors["mean"], tensors["var"])
            return cls(like, weights, about["metadata"].get("agent", ""))


def is_code(policy: Policy) -> bool:
    return any(leaf.code() or isinstance(leaf, Custom) for leaf in policy.leaves())
