"""`evalfleet jobs`, `cancel` and `status`."""

from dataclasses import asdict
from typing import Any

import click

from evalfleet.cli import options, output
from evalfleet.client import Fleet, connect
from evalfleet.spec import limits

_connection = options.together(options.connection, output.json_flag)


@click.command()
@click.option("--limit", type=click.IntRange(1, limits.LISTED_JOBS), default=100, help="The most.")
@_connection
def jobs(limit: int, as_json: bool, **flags: Any) -> None:
    """List unfinished jobs, then finished ones."""
    with _fleet(flags) as fleet:
        listed = fleet.jobs(limit)
    if as_json:
        return output.print_json([asdict(job) for job in listed])
    output.print_table(
        "ID STATE ENV POOL EPISODES FAILED CREATED NOTE",
        [
            (
                *(job.id, job.state, job.env, job.pool),
                f"{job.episodes_done}/{job.episodes_total}",
                job.episodes_failed,
                f"{job.create_time.astimezone():%Y-%m-%d %H:%M:%S}",
                job.message,
            )
            for job in listed
        ],
        "No jobs.",
    )


@click.command()
@click.argument("job_id")
@_connection
def cancel(job_id: str, as_json: bool, **flags: Any) -> None:
    """Stop a job and its running work."""
    with _fleet(flags) as fleet:
        job = fleet.job(job_id)
        cancelled, now = job.cancel(), job.status()
    if as_json:
        return output.print_json(asdict(now))
    output.echo(f"Job {job.id} " + ("is cancelled." if cancelled else f"had ended: {now.state}."))


@click.command()
@_connection
def status(as_json: bool, **flags: Any) -> None:
    """Show the live evaluators, and each pool's backlog."""
    with _fleet(flags) as fleet:
        now = fleet.status()
    if as_json:
        return output.print_json(asdict(now))
    output.print_table(
        "EVALUATOR POOLS WORKERS TASKS",
        [(e.id, ",".join(e.pools), e.workers, e.tasks) for e in now.evaluators],
        "No live evaluators.",
    )
    output.echo()
    output.print_table(
        "POOL WORKERS JOBS EPISODES-LEFT TASKS-WAITING TASKS-RUNNING",
        [
            (p.name, p.workers, p.jobs, p.episodes, p.tasks_waiting, p.tasks_running)
            for p in now.pools
        ],
        "No backlog.",
    )


def _fleet(flags: dict[str, Any]) -> Fleet:
    return connect(flags.pop("connect"), patience=2, **flags)
