"""The model that a command works on: a file, or a published version."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from evalfleet.cli import options
from evalfleet.importers import load_model
from evalfleet.importers.kinds import Kind, kind_of, wrong_kind
from evalfleet.importers.onnx_file import read_onnx
from evalfleet.importers.sb3 import read_sb3

_MODELS = (
    "a Stable-Baselines3 model.zip, a safetensors file from save_model, an ONNX model, the "
    "folder of an evolution run, or NAME@VERSION"
)
_FILES_SUGGESTED = 3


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
    """A model.zip, a safetensors file, the folder of an evolution run, or NAME@VERSION."""
    path = Path(name)
    if not os.path.isfile(path):
        if re.fullmatch(r"[^@]+@(\d+|latest)", name):
            _refuse_statistics(name, vecnormalize)
            return ModelSource(name, (name,))
        if os.path.isfile(zipped := f"{name}.zip"):  # As `model.save(name)` named it.
            path = Path(zipped)
        elif os.path.isdir(path):
            name = str(path := _best_of_run(path))
        else:
            raise click.UsageError(f"expected {_MODELS}, got {name!r}: no such file")
    match kind_of(path):
        case Kind.SAFETENSORS:
            _refuse_statistics(name, vecnormalize)
            policy, weights, metadata = load_model(path)
        case Kind.ZIP:
            policy, weights, metadata = read_sb3(path, vecnormalize)
        case Kind.ONNX:
            _refuse_statistics(name, vecnormalize)
            (policy, weights), metadata = read_onnx(path, None), {}
        case other:
            raise wrong_kind(path, _MODELS, other)
    return ModelSource(name, (policy, weights), vecnormalize, metadata)


def is_run_folder(path: Path) -> bool:
    from evalfleet.evolve.folder import MARKER

    return os.path.isfile(path / MARKER)


def _best_of_run(folder: Path) -> Path:
    from evalfleet.evolve.folder import BEST

    if os.path.isfile(folder / BEST):
        return folder / BEST
    inside = sorted(
        str(file)
        for pattern in ("*.zip", "*.safetensors", "*/*.zip", "*/*.safetensors")
        for file in folder.glob(pattern)
    )
    got = "a run that has not finished" if is_run_folder(folder) else "a folder that is no run's"
    advice = f" Name a file in it, such as {', '.join(inside[:_FILES_SUGGESTED])}" if inside else ""
    raise click.UsageError(f"{folder}: expected {_MODELS}, got {got}.{advice}")


def _refuse_statistics(name: str, vecnormalize: str | None) -> None:
    if vecnormalize:
        raise click.UsageError(f"--vecnormalize goes with a model.zip; {name} has its own.")
