"""A worker that runs its batches in child processes, and replaces those that fail."""

import logging
from collections import Counter
from collections.abc import Callable

from evalfleet.spec.errors import ConfigurationError
from evalfleet.spec.job import Batch
from evalfleet.spec.report import Rejection, Report, kind_of
from evalfleet.workers.process import STOP_SECONDS, Child
from evalfleet.workers.worker import Abandoned, WorkerConfig, WorkerLost

log = logging.getLogger(__name__)

START_TRIES = 8
# Jobs that send different modules take turns, and none should pay for a new process at each turn.
MOST_CHILDREN = 3


class ProcessWorker:
    """An import cannot be undone, so each set of modules that jobs send has a process of its own.

    Only one of them runs at a time, and they share the worker's memory budget.
    """

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._children: dict[str, Child] = {}  # By the modules' digest, the latest used last
        self.restarts: Counter[str] = Counter()

    def start(self) -> None:
        self._ready_child("", lambda: True)

    def run(self, batch: Batch, wanted: Callable[[], bool]) -> Report | Rejection:
        modules = batch.setup.env_modules.digest if batch.setup.env_modules else ""
        child = self._ready_child(modules, wanted)
        try:
            reply = child.run(batch, wanted)
        except (WorkerLost, Abandoned) as why:
            self._replace(
                modules, kind_of(why.cause) if isinstance(why, WorkerLost) else "cancelled"
            )
            raise
        if child.is_over_budget():
            log.info(
                "recycling a worker that outgrew its memory budget", extra={"env": batch.setup.env}
            )
            self._replace(modules, "memory")
        if not isinstance(reply, Report | Rejection):
            raise Abandoned
        return reply

    def close(self) -> None:
        while self._children:
            self._children.popitem()[1].end(patience=STOP_SECONDS)

    def _replace(self, modules: str, kind: str = "crash") -> None:
        self.restarts[kind] += 1
        self._children.pop(modules).end(patience=0)

    def _ready_child(self, modules: str, wanted: Callable[[], bool]) -> Child:
        if modules in self._children and self._children[modules].exit_status() is not None:
            self._replace(modules)
        tries = 0
        while modules not in self._children:
            child = self._children[modules] = Child(self._config, bool(modules), self._make_room)
            try:
                if refusal := child.start(wanted):
                    raise ConfigurationError(str(refusal))
            except WorkerLost as lost:
                self._replace(modules)
                if (tries := tries + 1) == START_TRIES:
                    raise ConfigurationError(f"no worker could start: {lost.cause}") from None
            except BaseException:
                self._replace(modules)
                raise
        child = self._children[modules] = self._children.pop(modules)
        return child

    def _make_room(self, resident: int) -> None:
        """End idle children until they fit beside the last, which holds so many bytes."""
        while idle := [*self._children][:-1]:
            held = resident + sum(self._children[modules].resident() for modules in idle)
            if len(self._children) <= MOST_CHILDREN and held <= self._config.memory:
                return
            self._children.pop(idle[0]).end(patience=STOP_SECONDS)
