"""Checks that the peers' NumPy policies are evalfleet's: `python -m benchmarks.check`."""

import sys
from dataclasses import replace

import numpy as np

import evalfleet as ef
from benchmarks.contestants._episodes import Task, run
from benchmarks.contestants._fleet import policy_of
from benchmarks.policies.layout import NatureCNN
from benchmarks.workloads import WORKLOADS, Workload

CANDIDATES = 8
SEEDS = [1, 2]
# Longer episodes would amplify differences in the last bit.
STEPS = 12


def agrees(workload: Workload) -> bool:
    workload = replace(workload, candidates=CANDIDATES, max_steps=STEPS, calls=1)
    weights = workload.draw(np.random.default_rng(0))[0]
    theirs = [run(Task(workload, row[None], SEEDS)).reward for row in weights]
    with ef.local(workers=0) as fleet:
        ours = fleet.evaluate(
            workload.env,
            policy_of(workload),
            weights,
            seeds=SEEDS,
            engine=workload.engine,
            max_steps=STEPS,
        )
    return bool(np.allclose(ours.returns.sum(axis=1), theirs, rtol=1e-3, atol=1e-3))


if __name__ == "__main__":
    in_numpy = [one for one in WORKLOADS.values() if not isinstance(one.policy, NatureCNN)]
    different = [workload.name for workload in in_numpy if not agrees(workload)]
    if different:
        sys.exit(f"The peers' policy differs from evalfleet's on: {', '.join(different)}")
    print("The peers' policies give evalfleet's returns on every workload.")
