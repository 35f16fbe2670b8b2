"""The tasks that an evaluator holds, and whether it should take another."""

import threading
from dataclasses import dataclass

from evalfleet.spec.job import AcceptedJob
from evalfleet.store import Task
from evalfleet.workers import WorkItem

# A task claimed ahead waits for a worker. Behind a longer one, another evaluator would be sooner.
BRIEF_SECONDS = 1.0
# A task lost this often may be what kills its evaluators. It runs alone, to take no other with it.
LOSSES_TO_RUN_ALONE = 3


@dataclass(eq=False)
class Lease:
    """`item` is None while the task's weights are being fetched."""

    task: Task
    job: AcceptedJob | None = None
    item: WorkItem | None = None
    brief: bool = False

    @property
    def needs_a_worker(self) -> bool:
        return self.item is None or not self.item.ended

    @property
    def runs_alone(self) -> bool:
        return self.task.losses >= LOSSES_TO_RUN_ALONE

    def cancel(self) -> None:
        if self.item:
            self.item.wanted = False


class LeasedTasks:
    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._changed = threading.Condition()
        self._leases: set[Lease] = set()

    def all(self) -> list[Lease]:
        with self._changed:
            return list(self._leases)

    def add(self, lease: Lease) -> None:
        with self._changed:
            self._leases.add(lease)

    def remove(self, lease: Lease) -> None:
        with self._changed:
            self._leases.discard(lease)
            self._changed.notify_all()

    def note_free_worker(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def wait_for_room(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(self._has_room, timeout)

    def wait_for_at_most(self, count: int, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: len(self._leases) <= count, timeout)

    def _has_room(self) -> bool:
        if any(lease.runs_alone for lease in self._leases):
            return False
        unfinished = [lease for lease in self._leases if lease.needs_a_worker]
        ahead = min(sum(lease.brief for lease in unfinished), -(-self._workers // 2))
        # Tasks that wait to be reported count too, in the end, or a slow scheduler would be buried.
        return len(unfinished) < self._workers + ahead and len(self._leases) < 4 * self._workers
