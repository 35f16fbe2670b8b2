"""What a worker is, to the pool."""

import importlib
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from evalfleet.devices import names
from evalfleet.spec import checks, limits
from evalfleet.spec.errors import ConfigurationError, InvalidJobError
from evalfleet.spec.job import Batch
from evalfleet.spec.report import Rejection, Report
from evalfleet.workers import quota

STALL_TIMEOUT = 300.0
OUTDATED = "a module changed on disk while the worker was importing it"


@dataclass(frozen=True)
class WorkerConfig:
    """How many workers there are, what they import, and when one is replaced.

    Attributes:
        count: 0 runs batches in this process.
        memory: The bytes that each may keep resident.
        stall_timeout: The seconds that each may go without finishing a step.
        device: Where policies run, as `--device` names it.
        device_sockets: The one, if any, that leads a worker to its device. The pool sets it.
        folder: Where a worker unpacks a job's own modules. Its parent sets it.
        withheld: A pattern for further variables that workers do not inherit.
    """

    count: int
    env_modules: tuple[str, ...]
    memory: int
    stall_timeout: float
    device: str = "cpu"
    device_sockets: tuple[int, ...] = ()
    folder: str = ""
    withheld: str = ""

    @classmethod
    def of(
        cls,
        workers: int | None = None,
        env_modules: Sequence[str] = (),
        worker_memory: int | None = None,
        stall_timeout: float | None = None,
        device: str = "cpu",
    ) -> "WorkerConfig":
        """Check a user's settings, and fill in the rest from the quota."""
        try:
            count = (
                quota.cores() if workers is None else checks.integer("workers", workers, 0, 1024)
            )
            names.parse(device)
            if stall_timeout is None:
                stall_timeout = STALL_TIMEOUT
            if worker_memory is None:
                # The rest is the parent's. Past the limit the kernel would choose whom to kill.
                worker_memory = max(int(0.85 * quota.memory() / max(count, 1)), 2**29)
            return cls(
                count,
                checks.module_names("env_modules", env_modules),
                checks.integer("worker_memory (bytes)", worker_memory, 2**27, 2**50),
                checks.positive("stall_timeout", stall_timeout, limits.SECONDS),
                device,
            )
        except InvalidJobError as error:
            raise ConfigurationError(str(error)) from None


class Abandoned(BaseException):
    """The batch is no longer wanted. An environment's `except Exception` must not catch this."""


class WorkerLost(Exception):
    """The worker died or was killed in `episode`. If `final`, trying again would not help.

    `traceback` is where the user's code was, in the form that follows a cause, or is empty.
    """

    def __init__(self, cause: str, episode: int, final: bool = False, traceback: str = "") -> None:
        super().__init__(cause, episode, final, traceback)
        self.cause, self.episode, self.final, self.traceback = cause, episode, final, traceback


class Activity(NamedTuple):
    """`stall` says where a worker is, once it has been there for long."""

    is_preparing: bool = False
    stall: str = ""


@dataclass
class Newest:
    """The software of a pool's newest process. Each process that has another is replaced."""

    software: str = ""


class Worker(Protocol):
    restarts: Counter[str]  # by kind of cause
    software: str  # of the process that it last used

    @property
    def activity(self) -> Activity: ...

    def start(self) -> None:
        """Raises ConfigurationError if no worker can be started."""

    def run(self, batch: Batch, wanted: Callable[[], bool]) -> Report | Rejection:
        """Raises Abandoned or WorkerLost. Either way it is ready for another batch."""

    def close(self) -> None: ...


def import_env_modules(modules: Sequence[str]) -> None:
    arguments, sys.argv = sys.argv, sys.argv[:1]  # A simulator may parse them as it is imported.
    try:
        for module in modules:
            importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise ConfigurationError(
            f"env_modules: {module!r} could not be imported: {type(error).__name__}: {error}"
        ) from error
    finally:
        sys.argv = arguments
