"""The model that a command works on: a file, or a published version."""

import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from evalfleet.cli import options
from evalfleet.importers import load_model
from evalfleet.importers.sb3 import read_sb3


def vecnormalize_flag(flag: str = "--vecnormalize") -> options.Decorator[Any]:
    return click.option(flag, type=options.FILE, help="The vecnormalize.pkl of a model.zip.")


@dataclass(frozen=True)
class ModelSource:
    """`arguments` stand for it in a call to the fleet: a version, or a policy and weights."""

    name: str
    arguments: tuple[Any, ...]
    vecnormalize: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)

    @property
    def is_version(self) -> bool:
        return len(self.arguments) == 1


def find(name: str, vecnormalize: str | None) -> ModelSource:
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
            return ModelSource(name, (name,))
        policy, weights, metadata = load_model(path)
    else:
        with warnings.catch_warnings(record=True, action="always") as caught:
            policy, weights, metadata = read_sb3(path, vecnormalize)
        for warning in caught:
            click.echo(f"Warning: {warning.message}", err=True)
    return ModelSource(name, (policy, weights), vecnormalize, metadata)


def is_safetensors(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(9)
    except OSError:
        return False
    return not start.startswith(b"PK\3\4") and (start[8:] == b"{" or path.suffix == ".safetensors")
