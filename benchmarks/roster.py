"""Who competes, where each runs, and on which workloads. Imports no contestant."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from benchmarks.workloads import CORES, WORKLOADS


@dataclass(frozen=True)
class Contestant:
    """`name` is also that of its module in `benchmarks.contestants`."""

    name: str
    # The distributions that it needs, whose versions go into the report.
    packages: tuple[str, ...]
    in_peers_venv: bool = True
    # Ray and Dask may look for other hosts, so they get a network with only loopback.
    isolated: bool = False
    # From a workload's name to the reason why it is not run.
    skips: Mapping[str, str] = field(default_factory=dict)
    # From a workload's name to fewer episodes a candidate than the workload has.
    episodes: Mapping[str, int] = field(default_factory=dict)
    environ: Mapping[str, str] = field(default_factory=dict)


def _only(workload: str, reason: str) -> dict[str, str]:
    return {name: reason for name in WORKLOADS if name != workload}


_GYM = ("numpy", "gymnasium", "mujoco")
_FLEET = ("evalfleet", "numba", *_GYM)
_OWN_ENVIRONMENTS = {
    "any-env": "runs only its own environments",
    "round-trip": "runs in the caller's process",
}
_NO_MUJOCO = dict.fromkeys(("hopper", "cheetah"), "has no MuJoCo environments")
# In a loop over episodes the rate is the same for one as for eight, which take minutes a round.
_ONE_EPISODE = {"pendulum": 1}
# The cores are already full, and the matrices are too small for threads to pay.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_RAY = {**_ONE_THREAD, "RAY_USAGE_STATS_ENABLED": "0"}
# XLA runs a loop of small operations on one core, unless each core is a device.
_JAX = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(CORES)}

CONTESTANTS = {
    contestant.name: contestant
    for contestant in (
        Contestant("service", _FLEET, in_peers_venv=False),
        Contestant(
            "service_torch",
            ("torch", *_FLEET),
            in_peers_venv=False,
            skips=_only("any-env", "steps Gymnasium in Python, which `any-env` measures"),
        ),
        Contestant("local", _FLEET, in_peers_venv=False),
        Contestant("pool", _GYM, in_peers_venv=False, episodes=_ONE_EPISODE, environ=_ONE_THREAD),
        Contestant("gymnax", ("gymnax", "jax"), skips=_OWN_ENVIRONMENTS | _NO_MUJOCO, environ=_JAX),
        Contestant(
            "sb3",
            ("stable-baselines3", "torch", *_GYM),
            skips=_only("checkpoint", "scores one trained model on many episodes"),
            environ=_ONE_THREAD,
        ),
        Contestant(
            "evotorch",
            ("evotorch", "torch", "ray", *_GYM),
            isolated=True,
            skips=_only("any-env", "steps Gymnasium in Python, which `any-env` measures"),
            environ=_RAY,
        ),
        Contestant("envpool", ("envpool", "numpy"), skips=_OWN_ENVIRONMENTS, environ=_ONE_THREAD),
        Contestant("ray", ("ray", *_GYM), isolated=True, episodes=_ONE_EPISODE, environ=_RAY),
        Contestant(
            "dask",
            ("distributed", *_GYM),
            isolated=True,
            episodes=_ONE_EPISODE,
            environ=_ONE_THREAD,
        ),
    )
}
