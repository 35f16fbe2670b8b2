"""The tasks that an evaluator holds, and whether it should take another."""

import threading
from dataclasses import dataclass

from evalfleet.spec.job import AcceptedJob
from evalfleet.store import Task
from evalfleet.store.queue import Copies
from evalfleet.workers import Activity, WorkItem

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

    @property
    def is_wanted(self) -> bool:
        return self.item is None or self.item.wanted

    @property
    def activity(self) -> Activity:
        return self.item.activity if self.item else Activity()

    @property
    def seconds(self) -> float:
        return self.item.seconds if self.item else 0.0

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

    @property
    def would_copy(self) -> Copies:
        """Not its own tasks while it reports one, or it could run that one a second time."""
        if len(leases := self.all()) < self._workers:
            return "any"
        return "others" if sum(one.needs_a_worker for one in leases) < self._workers else "none"

    def make_way(self) -> None:
        """Give up a copy, if a task would otherwise wait for its worker."""
        running = [lease for lease in self.all() if lease.needs_a_worker and lease.is_wanted]
        for copy in [one for one in running if one.task.is_copy][
            : max(len(running) - self._workers, 0)
        ]:
            copy.cancel()

    def cancel_waiting(self, job_id: str) -> None:
        for lease in self.all():
            if lease.task.job_id == job_id and lease.item and not lease.item.started:
                lease.cancel()

    def note_free_worker(self) -> bool:
        """Gives whether there is a task that it may be needed for."""
        with self._changed:
            self._changed.notify_all()
            return self._workers == 1 or any(one.needs_a_worker for one in self._leases)

    def wait_for_room(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(self._has_room, timeout)

    def wait_for_at_most(self, count: int, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: len(self._leases) <= count, timeout)

    def _has_room(self) -> bool:
        if any(lease.runs_alone for lease in self._leases):
            return False
        unfinished = [one for one in self._leases if one.needs_a_worker and not one.task.is_copy]
        ahead = min(sum(lease.brief for lease in unfinished), -(-self._workers // 2))
        # Tasks that wait to be reported count too, in the end, or a slow scheduler would be buried.
        return len(unfinished) < self._workers + ahead and len(self._leases) < 4 * self._workers
