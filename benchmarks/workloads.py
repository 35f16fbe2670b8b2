"""What every contestant is asked to evaluate."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from benchmarks.policies.layout import CTRNN, MLP, NatureCNN

CORES = 2

HOPPER_BRAIN: dict[str, Any] = {
    "type": "CTRNN",
    "number_neurons": 10,
    "delta_t": 0.05,
    "normalize_input": False,
    "normalize_input_target": 2,
    "optimize_state_boundaries": "fixed",
    "clipping_range_min": -1.0,
    "clipping_range_max": 1.0,
    "optimize_y0": True,
    "set_principle_diagonal_elements_of_W_negative": True,
    "parameter_perturbations": 0.0,
    "v_mask": "dense",
    "w_mask": "dense",
    "t_mask": "dense",
}


@dataclass(frozen=True)
class Workload:
    """One job shape. A contestant's turn times up to `calls` such jobs, each with new weights."""

    name: str
    env: str
    policy: MLP | CTRNN | NatureCNN
    candidates: int
    episodes: int
    scale: float = 1.0
    engine: Literal["auto", "gymnasium", "compiled", "torch"] = "auto"
    max_steps: int | None = None
    calls: int = 1
    rounds: int = 5
    unit: Literal["steps/s", "ms"] = "steps/s"

    def draw(self, rng: np.random.Generator) -> NDArray[np.float32]:
        """Return new weights for one round: (calls, candidates, parameters)."""
        shape = (self.calls, self.candidates, self.policy.num_params)
        return (self.scale * rng.standard_normal(shape)).astype(np.float32)

    def seeds(self, job: int) -> NDArray[np.int64]:
        """The seeds that every candidate of that job meets."""
        return job * self.episodes + np.arange(self.episodes)


_PENDULUM = Workload("pendulum", "Pendulum-v1", MLP((3, 16, 1)), 1024, 8, calls=15)
_HOPPER = Workload("hopper", "Hopper-v5", CTRNN(11, 3, HOPPER_BRAIN), 200, 1, rounds=15)
_CHECKPOINT = Workload("checkpoint", "Pendulum-v1", MLP((3, 64, 64, 1)), 1, 1024, calls=15)
_LANDER = Workload("own-function", "LunarLander-v3", MLP((8, 64, 64, 4)), 1, 256, 0.3, rounds=15)

WORKLOADS = {
    workload.name: workload
    for workload in (
        _PENDULUM,
        Workload("cartpole", "CartPole-v1", MLP((4, 16, 2)), 1024, 8, calls=25),
        _HOPPER,
        replace(_HOPPER, name="hopper-v4", env="Hopper-v4"),
        Workload("cheetah", "HalfCheetah-v5", MLP((17, 64, 64, 6)), 32, 1, scale=0.1, rounds=9),
        replace(_PENDULUM, name="any-env", episodes=1, engine="gymnasium", calls=1, rounds=9),
        replace(_LANDER, name="lander", candidates=256, episodes=1),
        Workload("atari", "ALE/Pong-v5", NatureCNN(6), 1, 32, 0.05, max_steps=1000, rounds=3),
        _CHECKPOINT,
        replace(_CHECKPOINT, name="wide", policy=MLP((3, 256, 256, 1)), rounds=7),
        replace(_PENDULUM, name="long", candidates=4096, episodes=256, calls=1, rounds=7),
        Workload("round-trip", "CartPole-v1", MLP((4, 2)), 1, 1, max_steps=1, calls=100, unit="ms"),
        replace(_PENDULUM, name="start", calls=1, unit="ms"),
        replace(_HOPPER, name="options-hopper"),
        replace(_PENDULUM, name="options-pendulum", rounds=9),
        _LANDER,
        replace(_LANDER, name="own-module"),
        replace(_PENDULUM, name="own-compiled", calls=3),
        replace(_CHECKPOINT, name="onnx-mlp", rounds=9),
        replace(_LANDER, name="onnx-graph"),
    )
}
# Names that stand for several workloads on the command line.
GROUPS = {
    "options": ("options-hopper", "options-pendulum"),
    "own-policy": ("own-function", "own-module"),
    "onnx": ("onnx-mlp", "onnx-graph"),
}
