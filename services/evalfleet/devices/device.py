"""What a device offers, and how it can fail."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from pkgutil import resolve_name
from typing import Any, ClassVar, Protocol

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
    The work may take `compile_seconds` to begin, where that is longer than anything else may take.
    """

    work: ClassVar[str]
    compile_seconds: ClassVar[float]


class Work(ABC):
    """The device's end of some work. Its `info` goes back to the worker at once."""

    info: Any = None

    @abstractmethod
    def __call__(self, *arguments: Any) -> Any:
        """The reply to one request."""

    def merge_key(self, *arguments: Any) -> Hashable:
        """Waiting requests with the same key are offered to `merged`, unless it is None."""
        return None

    @staticmethod
    def merged(requests: Sequence[tuple[Any, tuple[int, ...]]]) -> list[Any] | None:
        """The replies to several works' requests, or None if each must be made on its own."""
        return None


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


def begin(processor: Processor, plan: Plan, arrays: Arrays) -> Work:
    try:
        work: Work = resolve_name(plan.work)(processor, plan, arrays)
    except ImportError as error:
        needs = f"a GPU's kernels need the 'cuda' extra ({describe(error)})"
        raise Unsupported(f"{needs}. {how_to_install('cuda')}") from None
    return work
