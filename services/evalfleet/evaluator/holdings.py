"""The tasks that an evaluator holds, and whether it should take another."""

import threading
from dataclasses import dataclass

from evalfleet.spec.job import AcceptedJob
from evalfleet.store import Task
from evalfleet.workers import Order

# A task claimed ahead waits for a worker. Behind a longer one, another evaluator would be sooner.
BRIEF_SECONDS = 1.0
# A task lost this often may be what kills its evaluators. It runs alone, to take no other with it.
SUSPECT_LOSSES = 3


@dataclass(eq=False)
class Held:
    """`order` is None while the task's weights are being fetched."""

    task: Task
    job: AcceptedJob | None = None
    order: Order | None = None
    brief: bool = False

    @property
    def needs_a_worker(self) -> bool:
        return self.order is None or not self.order.ended

    @property
    def suspect(self) -> bool:
        return self.task.losses >= SUSPECT_LOSSES

    def give_up(self) -> None:
        if self.order:
            self.order.wanted = False


class Holdings:
    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._changed = threading.Condition()
        self._held: set[Held] = set()

    def all(self) -> list[Held]:
        with self._changed:
            return list(self._held)

    def add(self, held: Held) -> None:
        with self._changed:
            self._held.add(held)

    def remove(self, held: Held) -> None:
        with self._changed:
            self._held.discard(held)
            self._changed.notify_all()

    def note_free_worker(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def wait_for_room(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(self._has_room, timeout)

    def wait_for_at_most(self, count: int, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: len(self._held) <= count, timeout)

    def _has_room(self) -> bool:
        if any(held.suspect for held in self._held):
            return False
        unfinished = [held for held in self._held if held.needs_a_worker]
        ahead = min(sum(held.brief for held in unfinished), -(-self._workers // 2))
        # Tasks that wait to be reported count too, in the end, or a slow scheduler would be buried.
        return len(unfinished) < self._workers + ahead and len(self._held) < 4 * self._workers
