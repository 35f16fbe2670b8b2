"""What a device offers, and how it can fail."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pkgutil import resolve_name
from typing import Any, Protocol

from numpy.typing import NDArray

from evalfleet.spec.errors import Unsupported, describe, how_to_install

Arrays = Mapping[str, NDArray[Any]]


class OutOfMemory(Exception):
    """The work does not fit the device. If `crowded`, other workers hold some of its memory."""

    crowded = False


class DeviceLost(Exception):
    """The device's process ended while it was doing this work."""


class DeviceRestarted(Exception):
    """The device's process ended while it was doing something else."""


class Plan(Protocol):
    """Describes some work, and can be sent to the device's process.

    `work` names its class, as `module:Class`, since a worker must not import a GPU's libraries.
    """

    work: str


class Processor(Protocol):
    """A tensor library's hold on one of `siblings` like devices."""

    siblings: int

    def working(self) -> AbstractContextManager[None]: ...

    def wait(self) -> None: ...

    def memory(self) -> tuple[int, int]: ...


class Session(Protocol):
    """A worker's end of some work. Both ends see `arrays`, and replies come in order."""

    arrays: Arrays
    info: Any

    def send(self, *arguments: int) -> None: ...

    def receive(self) -> Any: ...

    def close(self) -> None: ...


class Device(Protocol):
    """`depth` is how many requests are worth having under way at once."""

    name: str
    depth: int

    def open(self, plan: Plan, arrays: Arrays, waiting: Callable[[], None]) -> Session:
        """`waiting`, which may raise, is called now and then while a reply is awaited."""


def begin(processor: Processor, plan: Plan, arrays: Arrays) -> Any:
    """The work, which is called with each request. Its `info` goes back to the worker at once."""
    try:
        work = resolve_name(plan.work)
    except ImportError as error:
        needs = f"CUDA rollouts need the 'cuda' extra ({describe(error)})"
        raise Unsupported(f"{needs}. {how_to_install('cuda')}") from None
    return work(processor, plan, arrays)
