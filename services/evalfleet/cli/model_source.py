"""The model that a command works on: a file, or a published version."""

import contextlib
import importlib
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import click

from evalfleet.cli import options, output
from evalfleet.client import Fleet
from evalfleet.importers import load
from evalfleet.importers.kinds import Kind, kind_of, wrong_kind
from evalfleet.importers.loading import model_at
from evalfleet.importers.zoo.agent import read_agent
from evalfleet.importers.zoo.atari import usual_wrappers
from evalfleet.importers.zoo.run import Run
from evalfleet.spec.agent import noted_conditions
from evalfleet.spec.errors import CheckpointError

_MODELS = (
    "a Stable-Baselines3 model.zip, a safetensors file from save_model, an ONNX model, the "
    "folder of a run, or NAME@VERSION"
)
_NOTED_OF_A_ZIP = "step", "env", "trained_on", "options"


def vecnormalize_flag(flag: str = "--vecnormalize") -> options.Decorator[Any]:
    return click.option(
        flag,
        type=options.FILE,
        help="The vecnormalize.pkl of a model.zip.  [default: the one that lies with it]",
    )


@dataclass(frozen=True)
class ModelSource:
    """`arguments` stand for it in a call to the fleet: a version, or a policy and weights."""

    name: str
    arguments: tuple[Any, ...]
    metadata: dict[str, Any] = field(default_factory=dict)
    vecnormalize: str | None = None

    @property
    def is_version(self) -> bool:
        return len(self.arguments) == 1

    def resolved(self, fleet: Fleet) -> Self:
        """A version with its number and its metadata."""
        if not self.is_version:
            return self
        model = fleet.models.fetch(self.name)
        return replace(
            self, name=model.reference, arguments=(model.reference,), metadata=model.metadata
        )

    def env(self, given: str | None) -> str:
        if not (env := given or noted_conditions(self.metadata)[0]):
            raise click.UsageError(f"expected --env, since {self.name} names no environment.")
        return env

    def job(self, env: str, given: dict[str, Any]) -> dict[str, Any]:
        """The options that it was saved with, under those that are `given`."""
        own_env, saved = noted_conditions(self.metadata)
        if own_env and own_env.rpartition("-v")[0] != env.rpartition("-v")[0]:
            if unused := [name for name in saved if saved[name] and name not in given]:
                output.echo(
                    f"Warning: {self.name} was saved for {own_env}, so these of its options do "
                    f"not apply to {env}: {', '.join(unused)}.",
                    err=True,
                )
            saved = {}
        job = {name: value for name, value in saved.items() if value is not None} | given
        return job if self.is_version else job | usual_wrappers(env, self.arguments[0], job)


def import_wrappers(modules: Sequence[str]) -> None:
    """A run's settings may name a wrapper that one of these registers."""
    for module in modules:
        # The workers say what is wrong with one, and what it prints must not spoil the JSON.
        with contextlib.suppress(Exception), contextlib.redirect_stdout(sys.stderr):
            importlib.import_module(module)


def find(
    name: str,
    vecnormalize: str | Literal[False] | None,
    modules: Sequence[str] = (),
    has_wrappers: bool = False,
) -> ModelSource:
    """Whatever `evalfleet.load` reads, or NAME@VERSION. `has_wrappers` is said of the job."""
    if not os.path.exists(name) and re.fullmatch(r"(@[^@/]+/)?[^@]+@(\d+|latest)", name):
        _refuse_statistics(name, vecnormalize)
        return ModelSource(name, (name,))
    path = _file(name)
    if (kind := kind_of(path)) not in (Kind.SAFETENSORS, Kind.ZIP, Kind.ONNX):
        raise wrong_kind(path, _MODELS, kind)
    name = str(path) if os.path.isdir(name) else name
    if kind != Kind.ZIP:
        _refuse_statistics(name, vecnormalize)
        agent = load(path)
        return ModelSource(name, (agent.policy, agent.weights), agent.metadata)
    if Run.around(path):
        import_wrappers(modules)
    agent = read_agent(path, Path(vecnormalize) if vecnormalize else vecnormalize, not has_wrappers)  # type: ignore[arg-type]
    statistics = agent.metadata.get("statistics")
    if statistics and not vecnormalize and Path(statistics).parent == path.parent:
        output.echo(f"Warning: {statistics} lies beside the model, so it is used.", err=True)
    metadata = {key: agent.metadata[key] for key in _NOTED_OF_A_ZIP if key in agent.metadata}
    return ModelSource(name, (agent.policy, agent.weights), metadata, statistics)


def is_run_folder(path: Path) -> bool:
    from evalfleet.evolve.folder import MARKER

    return os.path.isfile(path / MARKER)


def _file(name: str) -> Path:
    if not os.path.exists(name) and not os.path.isfile(f"{name}.zip"):
        raise click.UsageError(f"expected {_MODELS}, got {name!r}: no such file")
    try:
        return model_at(Path(name))
    except CheckpointError as error:
        raise click.UsageError(str(error)) from None


def _refuse_statistics(name: str, vecnormalize: object) -> None:
    if vecnormalize:
        raise click.UsageError(f"--vecnormalize goes with a model.zip; {name} has its own.")
