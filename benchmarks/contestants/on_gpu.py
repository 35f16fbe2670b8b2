"""The same workers as `on_cpu`, sharing the device that `benchmarks.gpu` names."""

import os
from contextlib import AbstractContextManager

from benchmarks.contestants import Evaluate, on_cpu
from benchmarks.workloads import Workload


def start(workload: Workload) -> AbstractContextManager[Evaluate]:
    return on_cpu.start(workload, os.environ["BENCHMARK_DEVICE"])
