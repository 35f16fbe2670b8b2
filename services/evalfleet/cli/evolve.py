"""`evalfleet evolve`."""

import json
import shlex
from pathlib import Path
from typing import Any

import click

from evalfleet.cli import fleets, options, output
from evalfleet.cli.generations import GenerationDisplay
from evalfleet.client import local
from evalfleet.spec.options import EPISODE_OPTIONS

_FINALISTS_SHOWN = 10


@click.command()
@click.argument("config", type=options.FILE)
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="A new folder, or this run's own to resume it.",
)
@click.option("--generations", type=click.IntRange(1), metavar="N", help="Overrides the config's.")
@click.option("--env", metavar="ID", help="Overrides the config's.")
@options.option("--connect", "A scheduler.  [default: this machine]", metavar="HOST:PORT")
@options.option("--token", "The client token.")
@options.client_tls
@options.worker_count
@options.env_module
def evolve(config: str, out: Path, generations: int | None, env: str | None, **flags: Any) -> None:
    """Run the experiment in a JSON file. The same command resumes it."""
    from evalfleet.evolve import Experiment, run
    from evalfleet.evolve.folder import BEST

    experiment = Experiment(config, env=env, generations=generations)
    if experiment.ignored:
        output.echo(f"These keys have no effect here: {', '.join(experiment.ignored)}.", err=True)
    for note in experiment.notes:
        output.echo(note, err=True)
    address, workers, modules = map(flags.pop, ("connect", "workers", "env_module"))
    with (
        fleets.connect_checked(address, **flags) if address else local(workers, modules) as fleet,
        GenerationDisplay(experiment.env, experiment.generations) as display,
    ):
        test = run(fleet, experiment, out, display.show, on_fallback=output.print_fallback)
    if not display.count:
        output.echo(f"{out} holds all {experiment.generations:,} generations already.")
    output.echo(f"\nThe final test, on {test['episodes']:,} seeds that no generation met:")
    rows = [
        (one["name"], _number(one["fitness"]), _number(one["std"])) for one in test["finalists"]
    ]
    output.print_table("FINALIST MEAN STD", rows[:_FINALISTS_SHOWN])
    again = ["evalfleet", "evaluate", str(out / BEST), "--env", experiment.env]
    again += _as_flags(experiment.config["options"])
    again += [word for module in modules for word in ("--env-module", module)]
    output.echo(f"\nThe first is saved as {out / BEST}.")
    output.echo(f"To score it again: {shlex.join(again)}")


def _number(value: float | None) -> str:
    return "failed" if value is None else f"{value:.5g}"


def _as_flags(job_options: dict[str, Any]) -> list[str]:
    words = []
    for name in EPISODE_OPTIONS:
        if (value := job_options.get(name)) is not None:
            text = value if isinstance(value, str) else json.dumps(value)
            words += ["--" + name.replace("_", "-"), text]
    return words
