"""`evalfleet evolve`."""

import json
import os
import pkgutil
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalfleet.cli import fleets, options, output
from evalfleet.cli.generations import GenerationDisplay
from evalfleet.client import Fleet, local
from evalfleet.spec.errors import describe

if TYPE_CHECKING:
    from evalfleet.evolve import Experiment

_FINALISTS_SHOWN = 10
_REACHED = {"fitness": "target", "steps": "budget of steps", "seconds": "budget of time"}


def _imported(_: click.Context, __: click.Parameter, name: str | None) -> Any:
    if name is None:
        return None
    sys.path.append(os.getcwd())
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:
        raise click.BadParameter(f"cannot import {name}: {describe(error)}") from None


@click.command()
@click.argument("config", type=options.FILE)
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="A new folder, or this run's own to resume it.",
)
@click.option(
    "--generations",
    type=click.IntRange(1),
    metavar="N",
    help="How many to run in all, in place of the config's number.",
)
@click.option("--env", metavar="ID", help="The environment, in place of the config's.")
@click.option(
    "--policy",
    metavar="MODULE:NAME",
    callback=_imported,
    help="A policy in a Python module of yours, in place of the config's.",
)
@click.option("--start", metavar="MODEL", help="A trained agent to begin from.")
@click.option(
    "--seed", type=click.IntRange(0), metavar="N", help="The seed, in place of the config's."
)
@click.option(
    "--runs",
    type=click.IntRange(1),
    metavar="N",
    help="Draw so many runs from a design space, each in a folder of its own inside DIR.",
)
@options.option("--connect", "A scheduler.  [default: this machine]", metavar="HOST:PORT")
@options.option("--token", "The client token.")
@options.client_tls
@options.worker_count
@options.env_module
def evolve(config: str, out: Path, runs: int | None, **flags: Any) -> None:
    """Run the experiment in a JSON file. The same command resumes it."""
    from evalfleet.evolve import Experiment

    overrides = {key: flags.pop(key) for key in ("env", "generations", "policy", "start", "seed")}
    folders = [out / f"run-{number + 1}" for number in range(runs)] if runs else [out]
    sweep = {
        folder: Experiment(config, draw=number, **overrides).continued_in(folder)
        for number, folder in enumerate(folders)
    }
    if len(sweep) > 1 and not any(one.choices or one.has_new_seed for one in sweep.values()):
        raise click.UsageError(
            "--runs expected a config of the CTRNN project with lists of choices or a random_seed "
            "below 0. For another config, give each run its own --seed."
        )
    address, workers, modules = map(flags.pop, ("connect", "workers", "env_module"))
    with fleets.connect_checked(address, **flags) if address else local(workers, modules) as fleet:
        winners = {folder: _run(fleet, one, folder, modules) for folder, one in sweep.items()}
    if runs:
        output.echo("\nEach run's best, in its final test:")
        rows = [(str(folder), sweep[folder].env, *row[1:]) for folder, row in winners.items()]
        output.print_table("RUN ENV MEAN STD", rows)


def _run(
    fleet: Fleet, experiment: "Experiment", out: Path, modules: tuple[str, ...]
) -> tuple[str, str, str]:
    """Gives the winner's row."""
    from evalfleet.evolve import run
    from evalfleet.evolve.folder import BEST, ELITES_PLOT

    if experiment.ignored:
        output.echo(f"These keys have no effect here: {', '.join(experiment.ignored)}.", err=True)
    for note in experiment.notes:
        output.echo(note, err=True)
    with GenerationDisplay(experiment.env, experiment.config["generations"]) as display:
        test = run(fleet, experiment, out, display.show, on_fallback=output.print_fallback)
    if reached := test.get("stopped"):
        output.echo(
            f"The run reached its {_REACHED[reached]} in generation {test['generation']:,}."
        )
    elif not display.count:
        output.echo(f"{out} holds all {experiment.generations:,} generations already.")
    output.echo(f"\nThe final test, on {test['episodes']:,} seeds that no generation met:")
    rows = [
        (one["name"], _number(one["fitness"]), _number(one["std"])) for one in test["finalists"]
    ]
    output.print_table("FINALIST MEAN STD", rows[:_FINALISTS_SHOWN])
    if (out / ELITES_PLOT).exists():
        output.echo(f"\n{out / ELITES_PLOT} shows the archive.")
    if experiment.has_code:
        output.echo(f"\nThe weights of the first are saved as {out / BEST}.")
    else:
        again = ["evalfleet", "evaluate", str(out / BEST), "--env", experiment.env]
        again += _as_flags(test["options"])
        again += [word for module in modules for word in ("--env-module", module)]
        output.echo(f"\nThe first is saved as {out / BEST}.")
        output.echo(f"To score it again: {shlex.join(again)}")
    return rows[0]


def _number(value: float | None) -> str:
    return "failed" if value is None else f"{value:.5g}"


def _as_flags(job_options: dict[str, Any]) -> list[str]:
    words = []
    for name, value in job_options.items():
        if value is not None and name != "wrappers":  # The file itself gives those.
            text = value if isinstance(value, str) else json.dumps(value)
            words += ["--" + name.replace("_", "-"), text]
    return words
