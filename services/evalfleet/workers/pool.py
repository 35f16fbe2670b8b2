"""A queue of batches in front of the workers, with a thread to feed and watch each."""

import logging
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace

from evalfleet.spec.job import Batch
from evalfleet.spec.options import PRIORITIES, Priority
from evalfleet.spec.report import Rejection, Report
from evalfleet.workers import recovery
from evalfleet.workers.backlog import Backlog
from evalfleet.workers.device_supervisor import take_devices
from evalfleet.workers.process_worker import ProcessWorker
from evalfleet.workers.worker import Abandoned, Activity, Newest, Worker, WorkerConfig

log = logging.getLogger(__name__)

# Abandoned comes once an item's `wanted` is cleared or the pool closes, and ConfigurationError if
# no worker, or no process for a device, could be started.
Ending = Report | Rejection | BaseException


@dataclass(eq=False)
class WorkItem:
    """A batch to run. Its worker calls `on_end`, and takes no other item meanwhile."""

    job_id: str
    batch: Batch
    priority: Priority
    on_end: Callable[["WorkItem", Ending], None]
    wanted: bool = True
    ended: bool = False
    worker: Worker | None = None
    began: float = 0.0
    took: float = 0.0

    @property
    def seconds(self) -> float:
        """Its worker's time so far."""
        return self.took if self.ended or not self.began else time.monotonic() - self.began

    @property
    def started(self) -> bool:
        return self.worker is not None

    @property
    def activity(self) -> Activity:
        return self.worker.activity if self.worker and not self.ended else Activity()


class WorkerPool:
    """Returns once every worker is ready. Raises ConfigurationError if one cannot be."""

    def __init__(self, config: WorkerConfig) -> None:
        self.size = max(config.count, 1)
        self._items = Backlog[WorkItem]()
        # True for each item, and False for each thread that is to end.
        self._calls: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._open = True
        self._supervisors = take_devices(config)
        configs = [
            replace(config, device_sockets=(supervisor.descriptor,))
            for supervisor in self._supervisors
        ] or [config]
        self._newest = Newest()
        self._workers = [_worker(configs[k % len(configs)], self._newest) for k in range(self.size)]
        self._lock = threading.Lock()
        self._running: set[WorkItem] = set()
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

    @property
    def software(self) -> str:
        """What the next batch will run on, unless files have changed again."""
        return self._newest.software

    def submit(self, item: WorkItem) -> None:
        with self._lock:
            self._items.add(item, item.batch.tenant, item.priority)
        self._calls.put(True)

    def runs_more_urgent(self, priority: Priority) -> bool:
        more_urgent = PRIORITIES[: PRIORITIES.index(priority)]
        with self._lock:
            return any(item.priority in more_urgent for item in self._running)

    def restarts(self) -> Counter[str]:
        counts = [worker.restarts.copy() for worker in self._workers]
        counts += [supervisor.restarts.copy() for supervisor in self._supervisors]
        return sum(counts, Counter())

    def busy_seconds(self) -> float:
        """The workers' time in batches so far, those still running included."""
        with self._lock:
            return self._busy_before + sum(item.seconds for item in self._running)

    def gpu_memory(self) -> dict[str, tuple[int, int]]:
        """The used and the total bytes of each GPU that the pool runs on."""
        return {supervisor.name: supervisor.memory for supervisor in self._supervisors}

    def close(self) -> None:
        self._open = False
        for _ in self._threads:
            self._calls.put(False)
        for thread in self._threads:
            thread.join(timeout=10)  # Only an inline worker, stuck in a step, outlasts this.
        for supervisor in self._supervisors:
            supervisor.close()

    def _feed(self, worker: Worker, start: Future[None]) -> None:
        try:
            worker.start()
        except BaseException as error:
            return start.set_exception(error)
        start.set_result(None)
        while self._calls.get():
            with self._lock:
                item = self._items.take()
                item.worker, item.began = worker, time.monotonic()
                self._running.add(item)
            ending = self._run(worker, item)
            with self._lock:
                item.took, item.ended = item.seconds, True
                self._busy_before += item.took
                self._running.remove(item)
            if isinstance(ending, Report):
                ending.worker_seconds = item.took
            try:
                item.on_end(item, ending)
            except Exception:
                log.exception("the end of a task could not be handled", extra={"job": item.job_id})
            del item, ending  # Or an idle worker would keep their arrays.
        worker.close()

    def _run(self, worker: Worker, item: WorkItem) -> Ending:
        def wanted() -> bool:
            return self._open and item.wanted and not (self._supervisors and self.failure())

        # An item and its callback refer to each other, so it lingers until a garbage collection.
        batch = item.batch
        del item.batch
        try:
            if not wanted():
                raise Abandoned
            ending = recovery.finish(worker, batch, wanted, item.job_id)
            ending.software = worker.software
            return ending
        except BaseException as error:
            return self.failure() or error

    def failure(self) -> Exception | None:
        """Set for good once a device is lost, and its process cannot be replaced."""
        return next(
            (supervisor.failure for supervisor in self._supervisors if supervisor.failure), None
        )


def _worker(config: WorkerConfig, newest: Newest) -> Worker:
    if config.count:
        return ProcessWorker(config, newest)
    from evalfleet.workers.inline import InlineWorker  # Brings in Gymnasium and Numba.

    return InlineWorker(config, newest)
