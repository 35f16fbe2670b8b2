"""Quicker and smaller pickles of what policies are often made of. Each episode opens one."""

import contextlib
import importlib
import io
import sys
from typing import Any

# What a Stable-Baselines3 model holds only to train. Some is large, and some cannot be pickled.
_FOR_TRAINING = (
    *("env", "_vec_normalize_env", "replay_buffer", "rollout_buffer", "_logger"),
    *("_last_obs", "_last_original_obs", "ep_info_buffer", "ep_success_buffer"),
)


def reduce(thing: Any) -> tuple[Any, ...] | None:
    """What `__reduce__` would give, or None to leave it to the object."""
    if (torch := sys.modules.get("torch")) is None:
        return None
    if type(thing) in (torch.Tensor, torch.nn.Parameter) and not vars(thing):
        # Torch's own way takes thirty times as long to open, and writes addresses in the pickle.
        with contextlib.suppress(TypeError, RuntimeError):  # NumPy cannot hold every tensor.
            is_parameter = type(thing) is torch.nn.Parameter
            return _tensor, (thing.detach().numpy(), thing.requires_grad, is_parameter)
    if isinstance(thing, torch.jit.ScriptModule):
        torch.jit.save(thing, saved := io.BytesIO())
        return torch.jit.load, (io.BytesIO(saved.getvalue()),)
    algorithms = sys.modules.get("stable_baselines3.common.base_class")
    if algorithms and isinstance(thing, algorithms.BaseAlgorithm):
        return object.__new__, (type(thing),), vars(thing) | dict.fromkeys(_FOR_TRAINING)
    return None


def _tensor(values: Any, requires_grad: bool, is_parameter: bool) -> Any:
    torch = importlib.import_module("torch")
    tensor = torch.from_numpy(values).clone()  # A product's bits may depend on its alignment.
    if is_parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)
