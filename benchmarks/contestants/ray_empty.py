"""A Ray task that takes nothing and does nothing: the least that a call through Ray can cost."""

from collections.abc import Iterator
from contextlib import contextmanager

import ray

from benchmarks.contestants import Evaluate, Score
from benchmarks.contestants._cluster import ray_cluster
from benchmarks.workloads import Workload


@contextmanager
def start(workload: Workload) -> Iterator[Evaluate]:
    with ray_cluster():
        empty = ray.remote(lambda: None)

        def evaluate(*_: object) -> Score:
            ray.get(empty.remote())
            return Score(0, 0.0)

        yield evaluate
