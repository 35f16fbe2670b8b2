"""`evalfleet plot`."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from evalfleet.analysis.statistics import Summary, summarize
from evalfleet.cli import fleets, options, output
from evalfleet.cli.model_source import is_run_folder
from evalfleet.cli.record import Record
from evalfleet.importers.files import replacing
from evalfleet.importers.kinds import Kind, check_kind, kind_of, wrong_kind
from evalfleet.spec import checks
from evalfleet.spec.errors import ModelNotFoundError, UnavailableError

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from matplotlib.text import Text

FORMATS = (".png", ".svg", ".pdf")
_TAKES = (
    "the names of published models, files that `evalfleet evaluate --json` printed, or one "
    "evolution run's folder or log.jsonl"
)


class Point(NamedTuple):
    """What is drawn of a version's score, or of a result in a file."""

    version: int
    metadata: Mapping[str, Any]
    conditions: str
    summary: Summary


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="NAME... | RESULT... | RUN")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="curve.png",
    help="A .png, .svg or .pdf.",
)
@click.option("--conditions", help="Which scores, if a model was scored in several ways.")
@click.option("--x", "across", help="A number in the metadata, or version.  [default: step]")
@click.option("--statistic", type=click.Choice(["mean", "iqm"]), default="mean", help="To draw.")
@options.connection
def plot(
    sources: tuple[str, ...],
    out: Path,
    conditions: str | None,
    across: str | None,
    statistic: str,
    **flags: Any,
) -> None:
    """Draw learning curves with their 95% intervals.

    A curve for each published NAME, or one through the files that `evaluate --json` wrote.
    For a RUN, the folder of `evolve` or its log.jsonl, the best and the mean of each generation.
    """
    if out.suffix.lower() not in FORMATS:
        raise checks.invalid("--out", "a name that ends in " + ", ".join(FORMATS), out.name)
    paths = [Path(source) for source in sources]
    if runs := [path for path in paths if is_run_folder(path) or kind_of(path) is Kind.RUN_LOG]:
        if len(paths) > 1:
            raise click.UsageError(f"expected {_TAKES}, got the run {runs[0]} among others")
        if conditions or across or statistic != "mean":
            raise click.UsageError("--conditions, --x and --statistic do not apply to a run")
        _draw_run(runs[0], out)
    else:
        if any(os.path.isfile(path) or path.suffix in (".json", ".jsonl") for path in paths):
            curves = {"results": [_read(number, path) for number, path in enumerate(paths, 1)]}
        else:
            curves = _published(sources, conditions, flags)
        figure = draw(curves, across, statistic)
        with replacing(out) as draft:
            figure.savefig(draft, dpi=150)
    output.echo(f"Saved {out}.")


def draw(curves: Mapping[str, list[Point]], across: str | None, statistic: str) -> "Figure":
    from matplotlib.figure import Figure

    for name, curve in curves.items():
        if not curve:
            raise click.ClickException(f"{name} has no scores yet: evaluate a version of it first.")
    points = [point for curve in curves.values() for point in curve]
    if len(conditions := sorted({point.conditions for point in points})) > 1:
        raise checks.invalid("scores", "the same conditions for all", conditions)
    across = across or ("step" if all("step" in point.metadata for point in points) else "version")

    figure = Figure(figsize=(7, 4), layout="constrained")
    label = "mean" if statistic == "mean" else "interquartile mean"
    axes = figure.add_subplot(ylabel=f"{label} return, 95% interval")
    for curve in curves.values():
        columns = [statistic, f"{statistic}_low", f"{statistic}_high"]
        rows = [(_place(p, across), *(getattr(p.summary, c) for c in columns)) for p in curve]
        x, centre, low, high = zip(*sorted(rows), strict=True)
        (line,) = axes.plot(x, centre, marker=".")
        # A band has no width at a lone point.
        shade = axes.fill_between if len(x) > 1 else axes.vlines
        shade(x, low, high, color=line.get_color(), alpha=0.25)
    _set_plain(axes.title, conditions[0])
    _set_plain(axes.xaxis.label, across)
    axes.locator_params(axis="x", integer=True)
    axes.grid(alpha=0.3)
    # The names go in afterwards, or one that starts with an underscore would be left out.
    legend = axes.legend(axes.lines, [""] * len(curves))
    for text, name in zip(legend.get_texts(), curves, strict=True):
        _set_plain(text, name)
    return figure


def _set_plain(text: "Text", words: str) -> None:
    text.set(text=output.printable(words), parse_math=False, usetex=False)


def _draw_run(run: Path, out: Path) -> None:
    from evalfleet.evolve import folder, plot

    plot.draw(run / folder.LOG if run.is_dir() else run, out, output.printable(run))


def _published(
    names: tuple[str, ...], conditions: str | None, flags: dict[str, Any]
) -> dict[str, list[Point]]:
    try:
        with fleets.connect_checked(flags.pop("connect"), **flags) as fleet:
            return {
                name: [
                    Point(score.version, score.metadata, score.conditions, score.summary)
                    for score in fleet.models.curve(name, conditions)
                ]
                for name in names
            }
    except (ModelNotFoundError, UnavailableError) as error:
        # A model may share its name with a folder, so the name is tried first.
        if folders := list(filter(os.path.isdir, names)):
            mistake = wrong_kind(Path(folders[0]), _TAKES, Kind.FOLDER)
            raise click.ClickException(f"{mistake} As a model's name: {error}") from None
        raise


def _read(number: int, path: Path) -> Point:
    check_kind(path, _TAKES, Kind.JSON)
    record = Record.read(str(path))
    options = [f"{name}={json.dumps(value)}" for name, value in sorted(record.options.items())]
    return Point(
        number, record.metadata, " ".join([record.env, *options]), summarize(record.returns)
    )


def _place(point: Point, across: str) -> float:
    if across == "version":
        return point.version
    return checks.number(f"--x: {across!r} of version {point.version}", point.metadata.get(across))
