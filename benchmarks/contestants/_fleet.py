"""The call that evalfleet's contestants time."""

from typing import Any

import evalfleet as ef
from benchmarks.contestants import Evaluate, Score
from benchmarks.policies.layout import MLP, Array, NatureCNN
from benchmarks.workloads import Workload


def policy_of(workload: Workload) -> ef.MLP | ef.CTRNN | ef.CNN:
    if isinstance(workload.policy, NatureCNN):
        return ef.CNN()
    if isinstance(workload.policy, MLP):
        return ef.MLP(hidden=workload.policy.sizes[1:-1], activation="tanh", output="clip")
    return ef.CTRNN.from_config(workload.policy.brain)


def evaluate_on(fleet: Any, workload: Workload, policy: Any = None, **options: Any) -> Evaluate:
    policy = policy_of(workload) if policy is None else policy
    if isinstance(workload.policy, NatureCNN):
        options["atari"] = ef.Atari()

    def evaluate(weights: Array, seed: int) -> Score:
        result = fleet.evaluate(
            workload.env,
            policy,
            weights,
            seeds=workload.seeds(seed),
            engine=workload.engine,
            max_steps=workload.max_steps,
            **options,
        )
        return Score(int(result.lengths.sum()), float(result.returns.sum()))

    return evaluate
