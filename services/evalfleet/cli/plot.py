"""`evalfleet plot`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from evalfleet.analysis.statistics import Summary, summarize
from evalfleet.cli import fleets, options
from evalfleet.cli.record import Record
from evalfleet.importers.files import replacing
from evalfleet.spec import checks

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = (".png", ".svg", ".pdf")


class Point(NamedTuple):
    """What is drawn of a version's score, or of a result in a file."""

    version: int
    metadata: Mapping[str, Any]
    conditions: str
    summary: Summary


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="NAME... | RESULT...")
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
    """
    if out.suffix.lower() not in FORMATS:
        raise checks.invalid("--out", "a name that ends in " + ", ".join(FORMATS), out.name)
    if any(Path(source).is_file() or source.endswith(".json") for source in sources):
        curves = {"results": [_read(number, path) for number, path in enumerate(sources, 1)]}
    else:
        with fleets.connect_checked(flags.pop("connect"), **flags) as fleet:
            curves = {
                name: [
                    Point(score.version, score.metadata, score.conditions, score.summary)
                    for score in fleet.models.curve(name, conditions)
                ]
                for name in sources
            }
    figure = draw(curves, across, statistic)
    with replacing(out) as draft:
        figure.savefig(draft, dpi=150)
    click.echo(f"Saved {out}.")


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
    axes = figure.add_subplot(xlabel=across, ylabel=f"{label} return, 95% interval")
    for name, curve in curves.items():
        columns = [statistic, f"{statistic}_low", f"{statistic}_high"]
        rows = [(_place(p, across), *(getattr(p.summary, c) for c in columns)) for p in curve]
        x, centre, low, high = zip(*sorted(rows), strict=True)
        (line,) = axes.plot(x, centre, marker=".", label=name)
        # A band has no width at a lone point.
        shade = axes.fill_between if len(x) > 1 else axes.vlines
        shade(x, low, high, color=line.get_color(), alpha=0.25)
    axes.set_title(conditions[0], parse_math=False)
    axes.locator_params(axis="x", integer=True)
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def _read(number: int, path: str) -> Point:
    record = Record.read(path)
    options = [f"{name}={json.dumps(value)}" for name, value in sorted(record.options.items())]
    return Point(
        number, record.metadata, " ".join([record.env, *options]), summarize(record.returns)
    )


def _place(point: Point, across: str) -> float:
    if across == "version":
        return point.version
    return checks.number(f"--x: {across!r} of version {point.version}", point.metadata.get(across))
