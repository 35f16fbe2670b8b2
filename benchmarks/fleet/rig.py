"""One scheduler, one Redis and a growing number of stand-ins, with a meter on each."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

import numpy as np
import psutil

import evalfleet as ef
from evalfleet.cli.lifecycle import PARENT_VARIABLE
from tests.support.cluster import Cluster, clean_environment
from tests.support.waiting import eventually

STAND_INS_A_PROCESS = 128  # Each has several sockets, and a process may be allowed only 1,024.
ROW = 4  # parameters. Each stand-in keeps the weights that it fetches, and all share a machine.


@dataclass(frozen=True)
class Usage:
    """Seconds: on the clock, and of each part's CPU."""

    wall: float
    scheduler: float
    redis: float
    stand_ins: float


class Rig(ExitStack):
    def __enter__(self) -> Self:
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            # Children inherit these: the scheduler gets one core, and all else the others.
            me = psutil.Process()
            own, *others = cores = me.cpu_affinity()
            stack.callback(me.cpu_affinity, cores)
            me.cpu_affinity(others or cores)
            self._cluster = stack.enter_context(Cluster(folder))
            me.cpu_affinity([own])
            self._scheduler = self._cluster.add_scheduler()
            me.cpu_affinity(others or cores)
            self.push(stack.pop_all())
        self._fleet = self._cluster.connect()
        self._stand_ins: list[subprocess.Popen[bytes]] = []
        self.evaluators = 0
        return self

    def grow_to(self, evaluators: int) -> None:
        while count := min(evaluators - self.evaluators, STAND_INS_A_PROCESS):
            places = self._cluster.redis_url, self._cluster.address
            process = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.fleet.stand_ins", *places, str(count)],
                env=clean_environment(**{PARENT_VARIABLE: str(os.getpid())}),
            )
            self.enter_context(process)
            self.callback(process.kill)
            self._stand_ins.append(process)
            self.evaluators += count
        eventually(lambda: len(self._fleet.status().evaluators) == evaluators, timeout=120)

    def run(self, tasks: int, seconds: float) -> Usage:
        """A whole job, from the call to its result, in which each task sleeps for `seconds`."""
        weights = np.random.default_rng().standard_normal((tasks, ROW), np.float32)

        def evaluate() -> None:
            options = {"env_kwargs": {"seconds": seconds}, "progress": False}
            result = self._fleet.evaluate("Sleep-v0", ef.MLP(), weights, **options)
            np.testing.assert_array_equal(result.fitness, np.arange(tasks))

        return self._metered(evaluate)

    def idle(self, seconds: float) -> Usage:
        return self._metered(lambda: time.sleep(seconds))

    def retries(self) -> int:
        return sum(pool.retries for pool in self._fleet.status().pools)

    def _metered(self, work: Callable[[], None]) -> Usage:
        before = self._clocks()
        work()
        return Usage(*(self._clocks() - before))

    def _clocks(self) -> np.ndarray:
        parts = [self._scheduler.popen], [self._cluster.redis.popen], self._stand_ins
        cpu = [sum(sum(psutil.Process(p.pid).cpu_times()[:2]) for p in part) for part in parts]
        return np.array([time.perf_counter(), *cpu])
