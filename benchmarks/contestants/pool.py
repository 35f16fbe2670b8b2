"""A warm multiprocessing.Pool with a NumPy policy and one environment a process."""

import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager

from benchmarks.contestants import Evaluate, Score, total
from benchmarks.contestants._episodes import plan, run
from benchmarks.policies.layout import Array
from benchmarks.workloads import CORES, Workload


@contextmanager
def start(workload: Workload) -> Iterator[Evaluate]:
    with multiprocessing.Pool(CORES) as pool:

        def evaluate(weights: Array, seed: int) -> Score:
            return total(pool.map(run, plan(workload, weights, seed), chunksize=1))

        yield evaluate
