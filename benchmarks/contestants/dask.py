"""Dask futures that run the same function as the pool."""

from collections.abc import Iterator
from contextlib import contextmanager

import dask
from distributed import Client

from benchmarks.contestants import Evaluate, Score, total
from benchmarks.contestants._episodes import plan, run
from benchmarks.policies.layout import Array
from benchmarks.workloads import CORES, Workload

# Self-monitoring slows Dask's own tasks, and takes the cores while another contestant is timed.
QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


@contextmanager
def start(workload: Workload) -> Iterator[Evaluate]:
    with (
        dask.config.set(QUIET),
        Client(
            n_workers=CORES,
            threads_per_worker=1,
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address=None,
        ) as client,
    ):

        def evaluate(weights: Array, seed: int) -> Score:
            tasks = plan(workload, weights, seed)
            return total(client.gather(client.map(run, tasks, pure=False)))

        yield evaluate
