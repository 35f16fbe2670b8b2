"""Where an engine sends its arithmetic: this process's CPU, or a GPU that another process owns."""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from numpy.typing import NDArray

from evalfleet.engines.engine import NO_EPISODE, Pulse
from evalfleet.spec.job import Batch
from evalfleet.spec.planning import split
from evalfleet.spec.report import Outcomes

if TYPE_CHECKING:
    from evalfleet.engines.torch.processor import Processor

Arrays = Mapping[str, NDArray[Any]]
Reply = TypeVar("Reply")

MOST_RESTARTS = 20
CROWDED_SECONDS = 120.0

_jitter = random.Random()  # An environment may be relying on the global generator.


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
    try:
        return patiently(lambda: run(batch, pulse), pulse, wait_for_room=len(batch) == 1)
    except OutOfMemory as error:
        cause = f"the device has no memory for even one episode: {error}"
    outcomes = Outcomes.blank(len(batch))
    if len(batch) == 1:
        outcomes.fail(0, cause)
        return outcomes
    for half in split(range(len(batch)), 2):
        outcomes.place(half.start, persevere(run, batch.part(half), _Shifted(pulse, half.start)))
    return outcomes


def patiently(attempt: Callable[[], Reply], pulse: Pulse, wait_for_room: bool = True) -> Reply:
    """Try again after a fault that another worker's task is to blame for."""
    give_up, restarts = time.monotonic() + CROWDED_SECONDS, 0
    while True:
        try:
            return attempt()
        except DeviceRestarted:
            if (restarts := restarts + 1) == MOST_RESTARTS:
                raise
        except OutOfMemory as error:
            if not (wait_for_room and error.crowded and time.monotonic() < give_up):
                raise
        pulse.busy()
        time.sleep(_jitter.uniform(0, 0.2))  # Or two workers would keep crowding each other out.


class _Shifted:
    """The pulse of a batch's part, which names episodes as the whole batch does."""

    def __init__(self, pulse: Pulse, start: int) -> None:
        self._pulse, self._start = pulse, start

    def stepping(self, episode: int) -> None:
        self._pulse.stepping(self._start + episode)

    turn = stepping

    def busy(self, episode: int = NO_EPISODE) -> None:
        self._pulse.busy(self._start + episode if episode >= 0 else episode)
