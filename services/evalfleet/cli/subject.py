"""The model that a command works on, and the fleet that scores it."""

import contextlib
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from evalfleet.cli import options
from evalfleet.client import Fleet, connect, local
from evalfleet.client.fleet import DEFAULT_ADDRESS
from evalfleet.importers import load_model
from evalfleet.importers.sb3 import read_sb3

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


def vecnormalize_flag(flag: str = "--vecnormalize") -> options.Decorator[Any]:
    return click.option(flag, type=options.FILE, help="The vecnormalize.pkl of a model.zip.")


@dataclass(frozen=True)
class Subject:
    """`arguments` stand for it in a call to the fleet: a version, or a policy and weights."""

    name: str
    arguments: tuple[Any, ...]
    vecnormalize: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def is_version(self) -> bool:
        return len(self.arguments) == 1


def find(name: str, vecnormalize: str | None) -> Subject:
    """A model.zip, a safetensors file, or NAME@VERSION."""
    path = Path(name)
    is_version = not path.is_file() and re.fullmatch(r"[^@]+@(\d+|latest)", name)
    if not (is_version or path.is_file() or Path(f"{name}.zip").is_file()):
        raise click.UsageError(
            f"expected a model.zip, a safetensors file or NAME@VERSION, got {name!r}: no such file"
        )
    if is_version or is_safetensors(path):
        if vecnormalize:
            raise click.UsageError(f"--vecnormalize goes with a model.zip; {name} has its own.")
        if is_version:
            return Subject(name, (name,))
        policy, weights, metadata = load_model(path)
    else:
        with warnings.catch_warnings(record=True, action="always") as caught:
            policy, weights, metadata = read_sb3(path, vecnormalize)
        for warning in caught:
            click.echo(f"Warning: {warning.message}", err=True)
    return Subject(name, (policy, weights), vecnormalize, metadata)


@contextlib.contextmanager
def open_fleet(flags: dict[str, Any], *subjects: Subject) -> Iterator[Fleet]:
    """An embedded fleet, unless a scheduler is named or only one can hold a subject."""
    settings = dict(flags)
    address, workers, modules = map(settings.pop, ("connect", "workers", "env_module"))
    if address or any(subject.is_version for subject in subjects):
        with reach(address or DEFAULT_ADDRESS, **settings) as fleet:
            yield fleet
    else:
        with _output_to_stderr(), local(workers, modules) as fleet:
            yield fleet


def reach(address: str, **settings: Any) -> Fleet:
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


def is_safetensors(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(9)
    except OSError:
        return False
    return not start.startswith(b"PK\3\4") and (start[8:] == b"{" or path.suffix == ".safetensors")
