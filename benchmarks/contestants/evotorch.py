"""EvoTorch's VecGymNE, with an actor on each core."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import torch
from evotorch import SolutionBatch
from evotorch.neuroevolution import VecGymNE

from benchmarks.contestants import Evaluate, Score
from benchmarks.contestants._cluster import ray_cluster
from benchmarks.policies.layout import MLP, Array
from benchmarks.workloads import CORES, Workload


@contextmanager
def start(workload: Workload) -> Iterator[Evaluate]:
    assert isinstance(workload.policy, MLP)
    layers: list[torch.nn.Module] = []
    for inputs, outputs in pairwise(workload.policy.sizes):
        layers += [torch.nn.Linear(inputs, outputs), torch.nn.Tanh()]

    with ray_cluster():
        problem = VecGymNE(
            f"gym::{workload.env}",
            torch.nn.Sequential(*layers[:-1]),
            num_episodes=workload.episodes,
            num_actors=CORES,
        )

        # VecGymNE resets its environments without a seed.
        def evaluate(weights: Array, _seed: int) -> Score:
            batch = SolutionBatch(problem, popsize=len(weights), empty=True)
            batch.set_values(torch.tensor(weights))
            before = problem.interaction_count
            problem.evaluate(batch)
            steps = problem.interaction_count - before
            return Score(steps, float(batch.evals.sum()) * workload.episodes)

        yield evaluate
