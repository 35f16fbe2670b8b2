"""Quicker and smaller pickles of what policies are often made of. Each episode opens one."""

import contextlib
import functools
import importlib
import io
import sys
from types import CodeType
from typing import Any

import cloudpickle

# What a Stable-Baselines3 model holds only to train. Some is large, and some cannot be pickled.
_FOR_TRAINING = (
    *("env", "_vec_normalize_env", "replay_buffer", "rollout_buffer", "_logger"),
    *("_last_obs", "_last_original_obs", "ep_info_buffer", "ep_success_buffer"),
)


def reduce(thing: Any) -> tuple[Any, ...] | None:
    """What `__reduce__` would give, or None to leave it to the object."""
    if isinstance(thing, CodeType):
        return _bytecode, (cloudpickle.dumps(thing), thing.co_filename)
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


@functools.lru_cache(4096)
def _bytecode(pickled: bytes, file: str) -> CodeType:
    """It cannot change, so copies of a function share it, and with it Python's tuning of it."""
    return _in_file(cloudpickle.loads(pickled), file)


def _in_file(code: CodeType, file: str) -> CodeType:
    """Cloudpickle drops the file's name, which tracebacks need."""
    inner = (_in_file(one, file) if isinstance(one, CodeType) else one for one in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(inner))


def _tensor(values: Any, requires_grad: bool, is_parameter: bool) -> Any:
    torch = importlib.import_module("torch")
    tensor = torch.from_numpy(values).clone()  # A product's bits may depend on its alignment.
    if is_parameter:
        return torch.nn.Parameter(tensor, requires_grad)
    return tensor.requires_grad_(requires_grad)
