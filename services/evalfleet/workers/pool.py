"""A queue of batches in front of the workers, with a thread to feed and watch each."""

import itertools
import queue
import threading
import time
from collections import Counter
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

import numpy as np

from evalfleet.core.job import Batch
from evalfleet.core.report import Rejection, Report
from evalfleet.core.spec import PRIORITIES, Priority
from evalfleet.workers import recovery
from evalfleet.workers.device.owner import Owner, take_devices
from evalfleet.workers.process import ProcessWorker
from evalfleet.workers.worker import Abandoned, Worker, WorkerConfig

_NO_WEIGHTS = np.empty((0, 0), np.float32)


@dataclass(eq=False)
class Order:
    """A batch to run.

    `done` gets the report. It gets Abandoned once `wanted` is cleared or the pool closes, and
    ConfigurationError if no worker, or no process for a device, could be started.
    """

    job_id: str
    batch: Batch
    priority: Priority
    wanted: bool = True
    started: bool = False
    done: Future[Report | Rejection] = field(default_factory=Future)


class WorkerPool:
    """Returns once every worker is ready. Raises ConfigurationError if one cannot be."""

    def __init__(self, config: WorkerConfig) -> None:
        self.size = max(config.count, 1)
        self._orders: queue.PriorityQueue[tuple[int, int, Order | None]] = queue.PriorityQueue()
        self._arrivals = itertools.count()
        self._open = True
        self._owners = take_devices(config)
        owners: list[Owner | None] = [*self._owners] or [None]
        self._workers = [_worker(config, owners[k % len(owners)]) for k in range(self.size)]
        self._busy_lock = threading.Lock()
        self._busy_since: dict[Worker, float] = {}
        self._busy_before = 0.0
        starts: list[Future[None]] = [Future() for _ in range(self.size)]
        self._threads = [
            threading.Thread(target=self._feed, args=(worker, start), name="worker", daemon=True)
            for worker, start in zip(self._workers, starts, strict=True)
        ]
        for thread in self._threads:
            thread.start()
        try:
            for start in starts:
                start.result()
        except BaseException:
            self.close()
            raise

    def submit(self, order: Order) -> None:
        self._orders.put((PRIORITIES.index(order.priority), next(self._arrivals), order))

    def restarts(self) -> Counter[str]:
        counts = [worker.restarts.copy() for worker in self._workers]
        counts += [owner.restarts.copy() for owner in self._owners]
        return sum(counts, Counter())

    def busy_seconds(self) -> float:
        """The workers' time in batches so far, those still running included."""
        with self._busy_lock:
            now = time.monotonic()
            return self._busy_before + sum(now - since for since in self._busy_since.values())

    def gpu_memory(self) -> dict[str, tuple[int, int]]:
        """The used and the total bytes of each GPU that the pool runs on."""
        return {owner.name: owner.memory for owner in self._owners}

    def close(self) -> None:
        self._open = False
        for _ in self._threads:
            self._orders.put((len(PRIORITIES), next(self._arrivals), None))
        for thread in self._threads:
            thread.join(timeout=10)  # Only an inline worker, stuck in a step, outlasts this.
        for owner in self._owners:
            owner.close()

    def _feed(self, worker: Worker, start: Future[None]) -> None:
        try:
            worker.start()
        except BaseException as error:
            return start.set_exception(error)
        start.set_result(None)
        while order := self._orders.get()[2]:
            with self._busy_lock:
                self._busy_since[worker] = time.monotonic()
            self._run(worker, order)
            with self._busy_lock:
                self._busy_before += time.monotonic() - self._busy_since.pop(worker)
        worker.close()

    def _run(self, worker: Worker, order: Order) -> None:
        def wanted() -> bool:
            return self._open and order.wanted and not (self._owners and self._failure())

        order.started = True
        # An order and its callbacks refer to each other, so it lingers until a garbage collection.
        batch, order.batch = order.batch, replace(order.batch, weights=_NO_WEIGHTS)
        try:
            if not wanted():
                raise Abandoned
            report = recovery.finish(worker, batch, wanted, order.job_id)
        except BaseException as error:
            order.done.set_exception(self._failure() or error)
        else:
            order.done.set_result(report)

    def _failure(self) -> Exception | None:
        return next((owner.failure for owner in self._owners if owner.failure), None)


def _worker(config: WorkerConfig, owner: Owner | None) -> Worker:
    if owner:
        config = replace(config, doors=(owner.door,))
    if config.count:
        return ProcessWorker(config)
    from evalfleet.workers.inline import InlineWorker  # Brings in Gymnasium and Numba.

    return InlineWorker(config)
