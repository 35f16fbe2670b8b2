"""Who competes, where each runs, and on which workloads. Imports no contestant."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial

from benchmarks.workloads import CORES, WORKLOADS


@dataclass(frozen=True)
class Contestant:
    """`name` is also that of its module in `benchmarks.contestants`, or is `module:function`."""

    name: str
    # The distributions that it needs, whose versions go into the report.
    packages: tuple[str, ...]
    workloads: tuple[str, ...] = tuple(WORKLOADS)
    in_peers_venv: bool = True
    # Ray and Dask may look for other hosts, so they get a network with only loopback.
    isolated: bool = False
    # From a workload's name to fewer episodes a candidate than the workload has.
    episodes: Mapping[str, int] = field(default_factory=dict)
    # A slow contestant that no target comes close to sits out the rounds after these.
    most_rounds: int | None = None
    environ: Mapping[str, str] = field(default_factory=dict)


_GYM = ("numpy", "gymnasium", "mujoco")
_FLEET = ("evalfleet", "numba", *_GYM)
_ONNX = ("onnx", "onnxruntime", "torch")

_CLASSIC = ("pendulum", "cartpole", "checkpoint")
_MUJOCO = ("hopper", "cheetah")
_ANY = (*_CLASSIC, *_MUJOCO, "any-env", "round-trip")
_POOLED = (*_ANY, "hopper-v4", "lander")
_OURS = (*_POOLED, "wide", "atari", "long")

# In a loop over episodes the rate is the same for one as for eight, which take minutes a round.
_ONE_EPISODE = {"pendulum": 1}
# The cores are already full, and the matrices are too small for threads to pay.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Unless it is told that it is alone, Ray swaps a loopback address for one that it probes for.
_RAY = {**_ONE_THREAD, "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
# XLA runs a loop of small operations on one core, unless each core is a device.
_JAX = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(CORES)}

_ours = partial(Contestant, in_peers_venv=False)
_on_ray = partial(Contestant, isolated=True, environ=_RAY)

CONTESTANTS = {
    contestant.name: contestant
    for contestant in (
        _ours("service", _FLEET, _OURS),
        _ours("local", _FLEET, (*_OURS, "onnx-mlp")),
        _ours("service_torch", ("torch", *_FLEET), ("any-env",)),
        _ours("new_script", _FLEET, ("start",)),
        _ours("options:plain", _FLEET, ("options-hopper", "options-pendulum")),
        _ours("options:info", _FLEET, ("options-hopper",)),
        _ours("options:xml_file", _FLEET, ("options-hopper",)),
        _ours("options:stint", _FLEET, ("options-pendulum",)),
        _ours("options:moments", _FLEET, ("options-pendulum",)),
        _ours("options:collect", _FLEET, ("options-pendulum",)),
        _ours("options:same_statistics", _FLEET, ("options-pendulum",)),
        _ours("options:new_statistics", _FLEET, ("options-pendulum",)),
        _ours("own:function", _FLEET, ("own-function",)),
        _ours("own:module", ("torch", *_FLEET), ("own-module",)),
        _ours("own:compiled", _FLEET, ("own-compiled",)),
        _ours("own:custom", _FLEET, ("own-compiled",)),
        _ours("own:onnx_mlp", (*_ONNX, *_FLEET), ("onnx-mlp",)),
        _ours("own:onnx_graph", (*_ONNX, *_FLEET), ("onnx-graph",)),
        _ours("own_pool:function", _GYM, ("own-function",), environ=_ONE_THREAD),
        _ours("own_pool:module", ("torch", *_GYM), ("own-module",), environ=_ONE_THREAD),
        _ours("own_pool:onnx_graph", (*_ONNX, *_GYM), ("onnx-graph",), environ=_ONE_THREAD),
        _ours("rollout", _GYM, _MUJOCO),
        _ours("bare", _GYM, ("any-env", "lander"), environ=_ONE_THREAD),
        _ours("pool", _GYM, _POOLED, episodes=_ONE_EPISODE, environ=_ONE_THREAD),
        Contestant("gymnax", ("gymnax", "jax"), (*_CLASSIC, "wide"), environ=_JAX),
        Contestant("envpool", ("envpool", "numpy"), (*_CLASSIC, *_MUJOCO), environ=_ONE_THREAD),
        Contestant("envpool_atari", ("envpool", "torch"), ("atari",), environ=_ONE_THREAD),
        Contestant(
            "sb3",
            ("stable-baselines3", "torch", *_GYM),
            ("checkpoint",),
            most_rounds=3,
            environ=_ONE_THREAD,
        ),
        _on_ray("evotorch", ("evotorch", "torch", "ray", *_GYM), ("any-env",)),
        _on_ray("ray", ("ray", *_GYM), _ANY, episodes=_ONE_EPISODE, most_rounds=3),
        _on_ray("ray_empty", ("ray",), ("round-trip",)),
        Contestant(
            "dask",
            ("distributed", *_GYM),
            _ANY,
            isolated=True,
            episodes=_ONE_EPISODE,
            most_rounds=3,
            environ=_ONE_THREAD,
        ),
    )
}
