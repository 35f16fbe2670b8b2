"""`evalfleet suite`."""

from __future__ import annotations

import contextlib
import importlib
import itertools
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from evalfleet.cli import fleets, model_source, output, scoring
from evalfleet.importers.loading import SUFFIXES
from evalfleet.policies import MLP
from evalfleet.spec.options import JobSpec

if TYPE_CHECKING:
    from evalfleet.study.rows import Row


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...", type=Path)
@click.option(
    "--out",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The study's folder. Scores that it has kept are not played again.",
)
@click.option("--env", metavar="ID", help="The environment, for files that name none.")
@scoring.job_flags
@click.option(
    "--reference",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help='The returns that count as 0 and 1, as {"ID": {"random": 20, "reference": 3200}}.',
)
@click.option(
    "--group-by",
    type=click.Choice(["algorithm", "path"]),
    default="algorithm",
    help="What is compared: the algorithms that the files name, or each PATH.",
)
@click.option("--watch", is_flag=True, help="Score new checkpoints too, until Ctrl-C.")
@scoring.confidence_flag
@fleets.fleet_flags
def suite(
    paths: tuple[Path, ...],
    out: Path,
    env: str | None,
    reference: Path | None,
    group_by: str,
    watch: bool,
    confidence: float,
    **flags: Any,
) -> None:
    """Score every agent under each PATH, and write episodes.csv, summary.json and report.html.

    It finds model files, Stable-Baselines3 zips, ONNX models, and the runs of the RL Zoo and of
    `evolve`. An agent that cannot be scored is a row with a reason. The exit status is 1 if none
    could be.
    """
    from evalfleet.study import conditions, discovery, folder, references
    from evalfleet.study.scorer import Scorer
    from evalfleet.study.study import Study

    job: Any = scoring.take_job(flags)
    JobSpec.from_options(env or "any", MLP(), job)  # A wrong flag is no fault of each agent's.
    scales = references.read(reference) if reference else {}
    if not watch:  # A trainer may have yet to make its folder.
        for path in itertools.filterfalse(os.path.exists, paths):
            raise click.UsageError(f"expected a file or a folder, got {str(path)!r}: no such file")
        if not discovery.find(paths):
            suffixes, searched = ", ".join(SUFFIXES), ", ".join(map(str, paths))
            raise click.UsageError(f"expected files that end in {suffixes}, got none in {searched}")
    model_source.import_wrappers(flags["env_module"])
    # The report's libraries load while the workers start.
    loading = threading.Thread(target=importlib.import_module, args=("evalfleet.study.report",))
    loading.start()
    with folder.claim(out) as kept, fleets.open_fleet(flags) as fleet:
        loading.join()
        if address := flags["connect"]:
            played_by = {"service": address, "pool": job.get("pool", JobSpec.pool)}
        else:
            played_by = conditions.software(flags["env_module"])
        with _progress() as show:
            study = Study(
                roots=paths,
                scorer=Scorer(fleet, kept, job, env, played_by),
                folder=kept,
                references=scales,
                confidence=confidence,
                by_path=group_by == "path",
                on_row=show,
            )
            if watch:
                _watch(study.watch, out / folder.REPORT)
            else:
                study.run()
        if not study.has_rows:  # Ctrl-C came first, and the files of an earlier call stay.
            return
        summary = study.write()
    _print(summary)
    output.echo(f"\nSaved {folder.EPISODES}, {folder.SUMMARY} and {folder.REPORT} in {out}.")
    if not watch and all(agent["error"] for agent in summary["agents"]):
        raise click.ClickException("no agent could be scored")


def _watch(watch: Callable[[], None], report: Path) -> None:
    output.echo(f"Watching, and keeping {report} up to date. Ctrl-C stops.", err=True)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            watch()
    finally:
        signal.signal(signal.SIGTERM, before)


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[Row, int], None]]:
    """A line for each agent, and on a terminal a bar below them."""
    from tqdm import tqdm

    def show(row: Row, left: int) -> None:
        done.append(row.name)
        bar.total = len(done) + left
        bar.update()
        outcome = row.error or f"{row.returns.mean():.5g}" + " (kept)" * row.was_kept
        lines = [f"[{len(done)}/{len(done) + left}] {row.name}: {outcome}"]
        for line in lines + [f"  Warning: {warning}" for warning in row.warnings]:
            bar.write(output.printable(line), sys.stderr)

    done: list[str] = []
    with tqdm(unit=" agents", leave=False, disable=None) as bar:
        yield show


def _print(summary: Mapping[str, Any]) -> None:
    interval = f"{100 * summary['confidence']:g}%-INTERVAL"
    scored = [(agent, agent["summary"]) for agent in summary["agents"] if agent["summary"]]
    output.print_table(
        f"AGENT ENV MEAN {interval}",
        [
            (a["name"], a["env"], *_cells(s["mean"], s["mean_low"], s["mean_high"]))
            for a, s in scored
        ],
    )
    for agent in summary["agents"]:
        if agent["error"]:
            output.echo(output.printable(f"No score for {agent['name']}: {agent['error']}"))
    if algorithms := summary["algorithms"]:
        output.echo()
        output.print_table(
            f"ALGORITHM ENVS RUNS NORMALISED-IQM {interval}",
            [
                (a["algorithm"], len(a["runs"]), sum(a["runs"].values()), *_cells(**a["iqm"]))
                for a in algorithms
            ],
        )
    for note in summary["notes"]:
        output.echo(f"Note: {output.printable(note)}")


def _cells(value: float, low: float | None, high: float | None) -> tuple[str, str]:
    return f"{value:.5g}", "" if low is None or high is None else f"[{low:.5g}, {high:.5g}]"
