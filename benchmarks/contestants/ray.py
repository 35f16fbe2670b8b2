"""Ray tasks that run the same function as the pool."""

from collections.abc import Iterator
from contextlib import contextmanager

import ray

from benchmarks.contestants import Evaluate, Score, total
from benchmarks.contestants._cluster import ray_cluster
from benchmarks.contestants._episodes import plan, run
from benchmarks.policies.layout import Array
from benchmarks.workloads import Workload


@contextmanager
def start(workload: Workload) -> Iterator[Evaluate]:
    with ray_cluster():
        remote = ray.remote(run)

        def evaluate(weights: Array, seed: int) -> Score:
            tasks = plan(workload, weights, seed)
            return total(ray.get([remote.remote(task) for task in tasks]))

        yield evaluate
