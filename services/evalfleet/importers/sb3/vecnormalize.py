"""The observation statistics in a pickled `VecNormalize`."""

import io
import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.importers import pickles
from evalfleet.policies import Normalized
from evalfleet.spec.errors import CheckpointError
from evalfleet.spec.policy import Policy

_NAMES = re.compile(
    r"stable_baselines3\.common\.(vec_env\.vec_normalize\.VecNormalize"
    r"|running_mean_std\.RunningMeanStd)"
    r"|gym(nasium)?\.(spaces\.[\w.]+|utils\.seeding\.[\w.]+)"
    r"|numpy\.(dtype|ndarray|random\.[\w.]+"
    r"|_?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer))"
    r"|collections\.OrderedDict|builtins\.getattr"  # Python 3.7 names a method with getattr.
)


def normalized(policy: Policy, inputs: int, pickled: bytes) -> Policy:
    """`policy` behind the statistics, or as it is if only rewards were normalised."""
    wrapper = pickles.read(io.BytesIO(pickled), _NAMES)
    if not getattr(wrapper, "name", "").endswith(".VecNormalize"):
        raise CheckpointError("expected what VecNormalize.save writes, got another pickle")
    state = wrapper.state
    if not state["norm_obs"]:
        return policy
    epsilon, clip = (float(pickles.array(state[name])) for name in ("epsilon", "clip_obs"))
    if isinstance(state["obs_rms"], dict):
        mean, var = _by_key(state["obs_rms"], state["observation_space"], epsilon, inputs)
    else:
        mean, var = _moments(state["obs_rms"])
        _check_count(len(mean), inputs)
    return Normalized(policy, mean.tolist(), var.tolist(), epsilon=epsilon, clip=clip)


def _check_count(count: int, inputs: int) -> None:
    if count != inputs:
        raise CheckpointError(
            f"expected statistics of the model's {inputs} inputs, got those of {count}"
        )


def _moments(running: Any) -> NDArray[np.float64]:
    return np.array([pickles.array(running.state[name]).ravel() for name in ("mean", "var")], float)


def _by_key(
    running: dict[str, Any], space: Any, epsilon: float, inputs: int
) -> NDArray[np.float64]:
    """The statistics of a Dict, in its order. Those of a discrete key change nothing."""
    parts = []
    for key, part in pickles.mapping(space.state["spaces"]).items():
        if key in running:
            parts.append(_moments(running[key]))
        elif part.name.endswith(".Box"):
            # `Normalized` has one clip for all inputs, and would cut this key's large values.
            raise CheckpointError(f"cannot represent norm_obs_keys that leave out the Box {key!r}")
        else:
            parts.append(np.broadcast_to([[0.0], [1 - epsilon]], (2, _bits(part))))
    _check_count(sum(part.shape[1] for part in parts), inputs)
    return np.concatenate(parts, axis=1)


def _bits(space: Any) -> int:
    """The inputs that a Discrete, MultiDiscrete or MultiBinary takes up."""
    if "nvec" in space.state:
        return int(pickles.array(space.state["nvec"]).sum())
    n = space.state["n"]
    return math.prod(int(pickles.array(size)) for size in (n if isinstance(n, tuple) else [n]))
