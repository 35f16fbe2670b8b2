"""evalfleet embedded in the caller, with a worker on every core."""

from collections.abc import Iterator
from contextlib import contextmanager

import evalfleet as ef
from benchmarks.contestants import Evaluate
from benchmarks.contestants._fleet import evaluate_on
from benchmarks.workloads import Workload


@contextmanager
def start(workload: Workload, device: str = "cpu") -> Iterator[Evaluate]:
    with ef.local(device=device) as fleet:
        yield evaluate_on(fleet, workload)
