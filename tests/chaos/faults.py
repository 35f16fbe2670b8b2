"""What goes wrong, and when. The seed fixes the faults, though not what each one interrupts."""

import contextlib
import time
from dataclasses import dataclass
from random import Random

import psutil

from tests.support.waiting import eventually

# Workers come first, since one cannot be struck once its evaluator is dead.
TARGETS = [(part, n) for part in ("worker", "evaluator", "scheduler") for n in (0, 1)]
TARGETS.append(("redis", 0))

# The longer ones outlast the lease, a frozen worker's grace, and the time-outs of gRPC and Redis.
OUTAGE_SECONDS = [0.1, 0.1, 0.3, 0.5, 1, 1, 3, 3.5, 7]


@dataclass(frozen=True)
class Fault:
    part: str
    number: int
    how: str
    delay: float

    def __str__(self):
        return f"{self.part} {self.number} {self.how}"


@dataclass(frozen=True)
class Burst:
    """Faults that overlap. All of them are mended `seconds` after the last."""

    faults: list[Fault]
    seconds: float


def schedule(count, seed):
    random, bursts = Random(seed), []
    while count:
        targets = sorted(
            random.sample(TARGETS, min(random.randint(1, 5), count)), key=TARGETS.index
        )
        faults = [
            Fault(part, number, random.choice(["killed", "frozen"]), random.uniform(0, 0.3))
            for part, number in targets
        ]
        bursts.append(Burst(faults, random.choice(OUTAGE_SECONDS)))
        count -= len(faults)
    return bursts


class Saboteur:
    """`seen` holds every process of the cluster that it has met, to look for leaks afterwards."""

    def __init__(self, cluster):
        self.seen = set()
        self._services = {
            "evaluator": cluster.evaluators,
            "scheduler": cluster.schedulers,
            "redis": [cluster.redis],
        }

    def inflict(self, burst):
        restarted = []
        with contextlib.ExitStack() as mends:
            for fault in burst.faults:
                time.sleep(fault.delay)
                self.take_note()
                if fault.part == "worker":
                    evaluator = self._services["evaluator"][fault.number]
                    eventually(lambda: _strike_worker(evaluator, fault, mends), 120)  # noqa: B023
                    continue
                service = self._services[fault.part][fault.number]
                assert service.popen.poll() is None, f"{service.log.stem} ended by itself"
                if fault.how == "frozen":
                    service.freeze()
                    mends.callback(service.thaw)
                else:
                    service.kill()
                    mends.callback(service.start, wait=False)
                    restarted.append(service)
            time.sleep(burst.seconds)
        for service in restarted:
            service.wait_until_ready()

    def take_note(self):
        for services in self._services.values():
            for service in services:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process = psutil.Process(service.popen.pid)
                    self.seen.update([process, *process.children(recursive=True)])


def _strike_worker(evaluator, fault, mends):
    """Gives False if the evaluator is between workers."""
    for worker in evaluator.children():
        with contextlib.suppress(psutil.NoSuchProcess):
            if worker.status() == psutil.STATUS_ZOMBIE:
                continue
            if fault.how == "killed":
                worker.kill()
            else:
                worker.suspend()
                mends.callback(_thaw, worker)
            return True
    return False


def _thaw(worker):
    with contextlib.suppress(psutil.NoSuchProcess):  # Its evaluator may have replaced it.
        worker.resume()
