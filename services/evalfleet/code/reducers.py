"""Pickles what policies often hold, and plain pickling would refuse or get wrong."""

import functools
import io
import pkgutil
import random
import sys
import threading
from types import CodeType
from typing import Any

import cloudpickle
import numpy as np

# What a Stable-Baselines3 model holds only to train. Some is large, and some cannot be pickled.
_FOR_TRAINING = (
    *("env", "_vec_normalize_env", "replay_buffer", "rollout_buffer", "_logger"),
    *("_last_obs", "_last_original_obs", "ep_info_buffer", "ep_success_buffer"),
)
# `from random import choice` gives a method of one of these. A copy would miss the episode's seed.
_GENERATORS = {
    random.Random: "random:_inst",
    np.random.RandomState: "numpy.random.mtrand:_rand",
}
_LOCKS = {type(make()): make for make in (threading.Lock, threading.RLock)}


def reduce(thing: Any) -> tuple[Any, ...] | None:
    """What `__reduce__` would give, or None to leave it to the object."""
    if (kind := type(thing)) is CodeType:
        return _bytecode, (cloudpickle.dumps(thing), thing.co_filename)
    if kind in _GENERATORS and thing is pkgutil.resolve_name(_GENERATORS[kind]):
        return pkgutil.resolve_name, (_GENERATORS[kind],)
    if kind in _LOCKS:
        return _LOCKS[kind], ()
    if (torch := sys.modules.get("torch")) is None:
        return None
    if thing is torch.default_generator:
        return pkgutil.resolve_name, ("torch:default_generator",)
    if isinstance(thing, torch.jit.ScriptModule):
        torch.jit.save(thing, saved := io.BytesIO())
        return torch.jit.load, (io.BytesIO(saved.getvalue()),)
    if isinstance(thing, torch.nn.Module) and torch.nn.utils.parametrize.is_parametrized(thing):
        return object.__new__, (kind,), vars(thing)
    algorithms = sys.modules.get("stable_baselines3.common.base_class")
    if algorithms and isinstance(thing, algorithms.BaseAlgorithm):
        return object.__new__, (kind,), vars(thing) | dict.fromkeys(_FOR_TRAINING)
    return None


def reduce_cached(function: Any) -> tuple[Any, ...]:
    """One under `functools.cache`, which would be pickled by its name."""
    return _cached, (function.__wrapped__, function.cache_parameters())


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


@functools.lru_cache(4096)
def _bytecode(pickled: bytes, file: str) -> CodeType:
    """It cannot change, so copies of a function share it, and with it Python's tuning of it."""
    return _in_file(cloudpickle.loads(pickled), file)


def _in_file(code: CodeType, file: str) -> CodeType:
    """Cloudpickle drops the file's name, which tracebacks need."""
    inner = (_in_file(one, file) if isinstance(one, CodeType) else one for one in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(inner))
