"""The fleet that a command scores on."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from evalfleet.cli import options
from evalfleet.cli.model_source import ModelSource
from evalfleet.client import Fleet, connect, local
from evalfleet.client.fleet import DEFAULT_ADDRESS

fleet_flags = options.together(
    options.option(
        "--connect",
        f"A scheduler.  [default: none for files, {DEFAULT_ADDRESS} for NAME@VERSION]",
        metavar="HOST:PORT",
    ),
    options.option("--token", "The client token."),
    options.client_tls,
    options.worker_count,
    options.env_module,
)


@contextlib.contextmanager
def open_fleet(flags: dict[str, Any], *models: ModelSource) -> Iterator[Fleet]:
    """An embedded fleet, unless a scheduler is named or only one can hold a model."""
    settings = dict(flags)
    address, workers, modules = map(settings.pop, ("connect", "workers", "env_module"))
    if address or any(model.is_version for model in models):
        with connect_checked(address or DEFAULT_ADDRESS, **settings) as fleet:
            yield fleet
    else:
        with _output_to_stderr(), local(workers, modules) as fleet:
            yield fleet


def connect_checked(address: str, **settings: Any) -> Fleet:
    """A wrong address fails at once, while a job that has begun rides out an outage."""
    with connect(address, patience=2, **settings) as impatient:
        impatient.jobs(limit=1)
    return connect(address, **settings)


@contextlib.contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Workers inherit standard output, and what an environment prints must not spoil the JSON."""
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(original, 1)
        os.close(original)
