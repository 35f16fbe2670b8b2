"""Where an engine sends its arithmetic: this process's CPU, or a GPU that another process owns."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from numpy.typing import NDArray

from evalfleet.core.job import Batch
from evalfleet.core.planning import split
from evalfleet.core.report import Outcomes
from evalfleet.engines.engine import NO_EPISODE, Pulse

if TYPE_CHECKING:
    from evalfleet.engines.torch.processor import Processor

Arrays = Mapping[str, NDArray[Any]]
Reply = TypeVar("Reply")

MOST_RESTARTS = 20
CROWDED_SECONDS = 120.0


class OutOfMemory(Exception):
    """The work does not fit the device. If `crowded`, other workers hold some of its memory."""

    crowded = False


class DeviceLost(Exception):
    """The device's process ended while it was doing this work."""


class DeviceRestarted(Exception):
    """The device's process ended while it was doing something else."""


class Work(Protocol):
    """One task, where the device is. `facts` go back to the engine when it has begun."""

    facts: Any

    def __call__(self, *arguments: Any, **_: Any) -> Any: ...


class Plan(Protocol):
    """Describes some work, and can be sent to the device's process."""

    def begin(self, processor: Processor, arrays: Arrays) -> Work: ...


class Session(Protocol):
    """An engine's end of some work. Both ends see `arrays`, and replies come in order."""

    arrays: Arrays
    facts: Any

    def send(self, *arguments: int) -> None: ...

    def receive(self) -> Any: ...

    def close(self) -> None: ...


class Device(Protocol):
    """`depth` is how many requests are worth having under way at once."""

    name: str
    depth: int

    def open(self, plan: Plan, arrays: Arrays, waiting: Callable[[], None]) -> Session:
        """`waiting`, which may raise, is called now and then while a reply is awaited."""


def persevere(run: Callable[[Batch, Pulse], Outcomes], batch: Batch, pulse: Pulse) -> Outcomes:
    """Run the batch through restarts of the device, and in halves if it does not fit."""
    give_up = time.monotonic() + CROWDED_SECONDS
    while True:
        try:
            return through_restarts(lambda: run(batch, pulse))
        except OutOfMemory as error:
            crowded, cause = error.crowded, str(error)
        outcomes = Outcomes.blank(len(batch))
        if len(batch) > 1:
            for half in split(range(len(batch)), 2):
                shifted = _Shifted(pulse, half.start)
                outcomes.place(half.start, persevere(run, batch.part(half), shifted))
            return outcomes
        if not crowded or time.monotonic() > give_up:
            outcomes.fail(0, f"the device has no memory for even one episode: {cause}")
            return outcomes
        pulse.busy()
        time.sleep(random.uniform(0, 0.2))  # Or two workers would keep crowding each other out.


def through_restarts(attempt: Callable[[], Reply]) -> Reply:
    for _ in range(MOST_RESTARTS):
        try:
            return attempt()
        except DeviceRestarted:
            continue
    return attempt()


class _Shifted:
    """The pulse of a batch's part, which names episodes as the whole batch does."""

    def __init__(self, pulse: Pulse, start: int) -> None:
        self._pulse, self._start = pulse, start

    def stepping(self, episode: int) -> None:
        self._pulse.stepping(self._start + episode)

    def busy(self, episode: int = NO_EPISODE) -> None:
        self._pulse.busy(self._start + episode if episode >= 0 else episode)
