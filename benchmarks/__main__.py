"""The command line of the benchmarks."""

import sys
from functools import partial
from pathlib import Path

import click

from benchmarks import chart, machine, report
from benchmarks.race import race
from benchmarks.records import Entry
from benchmarks.roster import CONTESTANTS
from benchmarks.targets import HEADLINE, TARGETS, headline_contestants
from benchmarks.workloads import GROUPS, WORKLOADS


@click.command(context_settings={"show_default": True})
@click.option(
    "--workload",
    "workloads",
    type=click.Choice([*WORKLOADS, *GROUPS]),
    multiple=True,
    help="Run only this workload. Repeatable.",
)
@click.option(
    "--contestant",
    "contestants",
    type=click.Choice(list(CONTESTANTS)),
    multiple=True,
    help="Run only this contestant. Repeatable.",
)
@click.option(
    "--headline",
    is_flag=True,
    help="Run only the service, local() and the peers of the headline targets.",
)
@click.option(
    "--rounds", type=click.IntRange(min=1), help="Timed rounds.  [default: 5 to 15, by workload]"
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="build/benchmarks",
    help="Folder for results.md, results.json, chart.svg and the contestants' logs.",
)
def main(
    workloads: tuple[str, ...],
    contestants: tuple[str, ...],
    headline: bool,
    rounds: int | None,
    out: Path,
) -> None:
    """Time evalfleet against its peers.

    Exits with status 1 if a contestant crashes or hangs. A missed target is only reported.
    """
    logs = out / "logs"
    logs.mkdir(parents=True, exist_ok=True)
    hardware = machine.describe(machine.pin_cores())
    field = [CONTESTANTS[name] for name in dict.fromkeys(contestants or CONTESTANTS)]
    targets = HEADLINE if headline else TARGETS
    entries: list[Entry] = []
    chosen = [name for given in workloads for name in GROUPS.get(given, [given])]
    for name in dict.fromkeys(chosen or WORKLOADS):
        taking_part = [
            one for one in field if not headline or one.name in headline_contestants(name)
        ]
        entries += race(WORKLOADS[name], taking_part, rounds, logs, partial(click.echo, err=True))
        # Written after each workload, so that an interrupted run keeps what it measured.
        (out / "results.md").write_text(report.as_markdown(entries, hardware, targets))
        (out / "results.json").write_text(report.as_json(entries, hardware))
    chart.draw(out / "results.json", out / "chart.svg")
    click.echo(report.as_markdown(entries, hardware, targets), nl=False)
    if any(entry.status == "failed" for entry in entries):
        sys.exit(1)


if __name__ == "__main__":
    main()
