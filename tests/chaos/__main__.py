"""`make chaos`: runs the faults, prints the figures, and fails if a promise was broken."""

import shutil
import statistics
import tempfile
import time
from pathlib import Path

import click

from tests.chaos.faults import WAYS
from tests.chaos.load import STATED
from tests.chaos.run import recovery_seconds, run

MOST_RECOVERY_SECONDS = 15
LOG_LINES = {
    "Jobs that Redis lost, and their clients submitted again": (
        "the service lost job %s, so it was submitted again"
    ),
    "Jobs that began again on other software": "job begins again on other software",
    "Leases that ran out": "a lease ran out",
    "Workers replaced during a task": "replacing a worker",
}


@click.command(context_settings={"show_default": True})
@click.option("--faults", type=click.IntRange(1), default=1000, help="How many to inflict.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Fixes the faults and the jobs.")
@click.option("--blobs", is_flag=True, help="Keep large weights and results in a folder.")
def main(faults, seed, blobs):
    """Make every part of a cluster fail, under continuous jobs."""
    folder, began = Path(tempfile.mkdtemp(prefix="evalfleet-chaos-")), time.monotonic()
    click.echo(f"The logs are in {folder}, and stay there if the run fails.", err=True)

    def tell(burst):
        what = ", ".join(map(str, burst.faults))
        click.echo(f"{time.monotonic() - began:4.0f} s  {what}; for {burst.seconds} s", err=True)

    outcome = run(folder, faults, seed, tell, blobs)
    (folder / "recovery").mkdir()
    recovery = recovery_seconds(folder / "recovery")
    if recovery > MOST_RECOVERY_SECONDS:
        outcome.problems.append(f"recovery took more than {MOST_RECOVERY_SECONDS} s")

    seconds = outcome.job_seconds or [float("nan")]
    figures = {"Faults": f"{outcome.faults.total()}, from seed {seed}"}
    for part, hows in WAYS.items():
        counts = [str(outcome.faults[part, how]) for how in hows]
        figures[f"{part.capitalize()} {', '.join(hows)}"] = ", ".join(counts)
    figures |= {
        "Jobs, bit-equal to an undisturbed run": f"{len(outcome.job_seconds):,}",
        "Their episodes": f"{outcome.episodes:,}",
        "Median and longest job": f"{statistics.median(seconds):.2f} s, {max(seconds):.1f} s",
        **{f"Jobs that failed since {why}": outcome.stated[why] for why in STATED},
        **{name: outcome.said[line] for name, line in LOG_LINES.items()},
        "Processes followed": outcome.processes,
        "Wrong, lost or hung jobs, other failures, leaks and logged errors": len(outcome.problems),
        "Recovery from a killed evaluator, default settings": f"{recovery:.1f} s",
        "Whole run": f"{time.monotonic() - began:.0f} s",
    }
    click.echo("| Figure | Value |\n|---|---|")
    for name, value in figures.items():
        click.echo(f"| {name} | {value} |")
    if outcome.problems:
        raise click.ClickException("\n".join(outcome.problems))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
