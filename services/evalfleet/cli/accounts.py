"""`evalfleet usage` and `history`."""

import re
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from evalfleet.cli import options, output
from evalfleet.client import connect
from evalfleet.spec import limits
from evalfleet.spec.accounts import ENDINGS

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class _Time(click.ParamType):  # type: ignore[type-arg]  # Not generic in click 8.2.
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if ago := re.fullmatch(r"(\d{1,4})([mhdw])", text := str(value).strip()):
            return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            expected = "a time such as 2026-03-01 or 2026-03-01T14:30, or an age such as 7d or 90m"
            self.fail(f"expected {expected}, got {value!r}", param, ctx)


_period = options.together(
    click.option("--since", type=_Time(), help="A local time such as 2026-03-01, or an age: 7d."),
    click.option("--until", type=_Time(), help="The same for the period's end.  [default: now]"),
    options.connection,
    output.json_flag,
)


@click.command()
@_period
def usage(since: datetime | None, until: datetime | None, as_json: bool, **flags: Any) -> None:
    """Show episodes, steps, and CPU and GPU seconds by tenant, by default for 30 days."""
    with connect(flags.pop("connect"), patience=2, **flags) as fleet:
        listed = fleet.usage(since, until)
    if as_json:
        return output.print_json([asdict(one) for one in listed])
    output.echo(f"From {_minute(listed[0].since)} to {_minute(listed[0].until)}\n")
    output.print_table(
        "TENANT EPISODES STEPS CPU-SECONDS GPU-SECONDS",
        [
            (
                u.tenant,
                f"{u.episodes:,}",
                f"{u.steps:,}",
                f"{u.cpu_seconds:,.1f}",
                f"{u.gpu_seconds:,.1f}",
            )
            for u in listed
        ],
    )


@click.command()
@click.option("--env", default="", help="Only jobs on this environment.")
@click.option("--model", default="", help="Only jobs on this model, or on this NAME@VERSION.")
@click.option("--state", type=click.Choice(ENDINGS), help="Only jobs that ended so.")
@click.option("--who", default="", help="Only jobs that the token of this name submitted.")
@click.option("--tenant", default="", help="Only this tenant's jobs, for an operator.")
@click.option(
    "--limit", type=click.IntRange(1, limits.LISTED_SUMMARIES), default=100, help="The most jobs."
)
@_period
def history(state: str | None, as_json: bool, **flags: Any) -> None:
    """List finished jobs with their scores, for 30 days after their episodes have expired."""
    names = "since", "until", "env", "model", "who", "tenant", "limit"
    query = {name: flags.pop(name) for name in names}
    with connect(flags.pop("connect"), patience=2, **flags) as fleet:
        listed = fleet.history(state=state or "", **query)
    if as_json:
        return output.print_json([asdict(job) for job in listed])
    output.print_table(
        "FINISHED ID WHO STATE MODEL EPISODES MEAN MAX CONDITIONS",
        [
            (
                *(_minute(job.finish_time), job.id, job.who, job.state, job.model),
                f"{job.episodes_done:,}",
                *("" if x is None else f"{x:.6g}" for x in (job.mean_return, job.max_return)),
                job.conditions or job.env,
            )
            for job in listed
        ],
        "No jobs.",
    )


def _minute(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}"
