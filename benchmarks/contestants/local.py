"""evalfleet embedded in the caller: worker processes, but no Redis and no gRPC."""

from collections.abc import Iterator
from contextlib import contextmanager

import evalfleet as ef
from benchmarks.contestants import Evaluate
from benchmarks.contestants._fleet import evaluate_on
from benchmarks.workloads import CORES, Workload


@contextmanager
def start(workload: Workload) -> Iterator[Evaluate]:
    with ef.local(workers=CORES) as fleet:
        yield evaluate_on(fleet, workload)
