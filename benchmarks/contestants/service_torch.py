"""The service, with the torch engine on the CPU."""

from contextlib import AbstractContextManager
from dataclasses import replace

from benchmarks.contestants import Evaluate, service
from benchmarks.workloads import Workload


def start(workload: Workload) -> AbstractContextManager[Evaluate]:
    return service.start(replace(workload, engine="torch"))
