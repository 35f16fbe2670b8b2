"""A worker that runs its batches in child processes, and replaces those that fail."""

import logging
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from evalfleet.spec.errors import ConfigurationError
from evalfleet.spec.job import Batch
from evalfleet.spec.report import Rejection, Report, kind_of
from evalfleet.workers.process import STOP_SECONDS, Child
from evalfleet.workers.worker import OUTDATED, Abandoned, Activity, Newest, WorkerConfig, WorkerLost

log = logging.getLogger(__name__)

START_TRIES = 8
# Jobs that send different modules take turns, and none should pay for a new process at each turn.
MOST_CHILDREN = 3  # For each tenant


class Key(NamedTuple):
    """What a process is for.

    Attributes:
        modules: The digest of the modules that jobs send, or else their `Batch.reloads`.
        tenant: The one whose code it runs. With none it runs no code, and serves them all.
    """

    modules: str | int
    tenant: str = ""


class ProcessWorker:
    """An import cannot be undone, so each set of modules that jobs send has a process of its own.

    So has each tenant that sends code. Only one of them runs at a time, and
    they share the worker's memory budget.
    """

    def __init__(self, config: WorkerConfig, newest: Newest) -> None:
        self._config, self._newest = config, newest
        self.software = ""
        self._children: dict[Key, Child] = {}  # The latest used comes last.
        self._tenant = ""  # Of the latest batch
        self.restarts: Counter[str] = Counter()

    @property
    def activity(self) -> Activity:
        children = list(self._children.values())
        return children[-1].activity if children else Activity(is_preparing=True)

    def start(self) -> None:
        self._ready_child(Key(0), lambda: True)

    def run(self, batch: Batch, wanted: Callable[[], bool]) -> Report | Rejection:
        self._tenant = batch.tenant
        child = self._ready_child(key := self._key_for(batch), wanted)
        child.tenants.add(batch.tenant)
        try:
            reply = child.run(batch, wanted)
        except (WorkerLost, Abandoned) as why:
            self._replace(key, _kind_of(why))
            raise
        if child.is_over_budget():
            log.info(
                "recycling a worker that outgrew its memory budget", extra={"env": batch.setup.env}
            )
            self._replace(key, "memory")
        if not isinstance(reply, Report | Rejection):
            raise Abandoned
        return reply

    def close(self) -> None:
        while self._children:
            self._children.popitem()[1].end(patience=STOP_SECONDS)

    def _key_for(self, batch: Batch) -> Key:
        sent = batch.setup.env_modules
        common = Key(sent.digest if sent else batch.reloads)
        if (own := Key(common.modules, batch.tenant)) in self._children:
            return own
        if not batch.setup.code:
            return common
        # One that has seen no other tenant's jobs can become this tenant's.
        if common in self._children and self._children[common].tenants <= {batch.tenant}:
            self._children[own] = self._children.pop(common)
        return own

    def _replace(self, key: Key, kind: str = "crash") -> None:
        self.restarts[kind] += 1
        self._children.pop(key).end(patience=0)

    def _ready_child(self, key: Key, wanted: Callable[[], bool]) -> Child:
        if key in self._children and self._children[key].exit_status() is not None:
            self._replace(key)
        if key in self._children and self._children[key].software != self._newest.software:
            log.warning("replacing a worker, since its software has changed on disk")
            self._replace(key, "software")
        tries = 0
        while key not in self._children:
            child = self._children[key] = Child(
                self._config, isinstance(key.modules, str), self._make_room
            )
            try:
                child.start(wanted)
                self._newest.software = child.software
            except WorkerLost as lost:
                self._replace(key)
                if (tries := tries + 1) == START_TRIES:
                    raise ConfigurationError(f"no worker could start: {lost.cause}") from None
            except BaseException:
                self._replace(key)
                raise
        child = self._children[key] = self._children.pop(key)
        self.software = child.software
        return child

    def _make_room(self, resident: int) -> None:
        """End idle children until they fit beside the last, which holds so many bytes."""
        while idle := [*self._children][:-1]:
            held = resident + sum(self._children[key].resident() for key in idle)
            own = [key for key in idle if key.tenant in ("", self._tenant)]
            if len(own) < MOST_CHILDREN and held <= self._config.memory:
                return
            spare = own if len(own) >= MOST_CHILDREN else idle
            # A common one that other tenants use goes last.
            oldest = min(
                spare,
                key=lambda key: (
                    not key.tenant and bool(self._children[key].tenants - {self._tenant})
                ),
            )
            self._children.pop(oldest).end(patience=STOP_SECONDS)


def _kind_of(why: WorkerLost | Abandoned) -> str:
    if isinstance(why, Abandoned):
        return "cancelled"
    return "software" if why.cause == OUTDATED else kind_of(why.cause)
