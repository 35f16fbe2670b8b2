"""`evalfleet jobs`, `cancel` and `status`."""

from dataclasses import asdict
from typing import Any

import click

from evalfleet.cli import options, output
from evalfleet.client import Fleet, connect
from evalfleet.spec import limits
from evalfleet.spec.software import id_of
from evalfleet.spec.status import JobStatus

_connection = options.together(options.connection, output.json_flag)


@click.command()
@click.argument("job_id", required=False)
@click.option(
    "--limit", type=click.IntRange(1, limits.LISTED_JOBS), default=100, help="The most jobs."
)
@_connection
def jobs(job_id: str | None, limit: int, as_json: bool, **flags: Any) -> None:
    """List unfinished jobs, then finished ones. With JOB_ID, say why that job waits or failed."""
    with _fleet(flags) as fleet:
        if job_id is not None:
            return _show(fleet.job(job_id).status(), as_json)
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
                _created(job),
                job.message.partition("\n")[0],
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
        "EVALUATOR POOLS WORKERS TASKS SOFTWARE",
        [(e.id, ",".join(e.pools), e.workers, e.tasks, id_of(e.software)) for e in now.evaluators],
        "No live evaluators.",
    )
    _print_differences({e.software for e in now.evaluators} - {""})
    output.echo()
    output.print_table(
        "POOL WORKERS JOBS EPISODES-LEFT TASKS-WAITING TASKS-RUNNING",
        [
            (p.name, p.workers, p.jobs, p.episodes, p.tasks_waiting, p.tasks_running)
            for p in now.pools
        ],
        "No backlog.",
    )


def _show(job: JobStatus, as_json: bool) -> None:
    if as_json:
        return output.print_json(asdict(job))
    failed = f", {job.episodes_failed:,} failed" if job.episodes_failed else ""
    facts = {
        "Job": job.id,
        "State": job.state,
        "Why": job.message or ("it passed its deadline" if job.state == "overdue" else ""),
        "Environment": job.env,
        "Model": job.model,
        "Pool": f"{job.pool}, at {job.priority} priority",
        "Created": _created(job),
        "Episodes": f"{job.episodes_done:,} of {job.episodes_total:,}{failed}",
        "Engine": job.engine and f"{job.engine}, on {job.device}",
        "Fallback": job.fallback,
        "Warning": job.warning,
        "Software": job.software,
    }
    for name, text in facts.items():
        if text:
            output.echo(f"{name:<13}{text}".replace("\n", "\n" + 13 * " "))
    return None


def _created(job: JobStatus) -> str:
    return f"{job.create_time.astimezone():%Y-%m-%d %H:%M:%S}"


def _print_differences(kinds: set[str]) -> None:
    if len(kinds) > 1:
        parts = {id_of(one): one.partition(": ")[2].split(", ") for one in sorted(kinds)}
        shared = set.intersection(*map(set, parts.values()))
        output.echo()
        output.print_table(
            "SOFTWARE DIFFERS-IN",
            [(one, ", ".join(p for p in own if p not in shared)) for one, own in parts.items()],
        )


def _fleet(flags: dict[str, Any]) -> Fleet:
    return connect(flags.pop("connect"), patience=2, **flags)
