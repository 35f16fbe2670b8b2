"""`evalfleet evaluate` and `compare`."""

import csv
import dataclasses
import json
import math
import sys
from collections.abc import Iterable
from typing import Any

import click

from evalfleet.analysis import statistics
from evalfleet.analysis.statistics import Summary, summarize
from evalfleet.cli import fleets, model_source, options, output
from evalfleet.cli.record import Record

DEFAULT_EPISODES = 100


def _json_object(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f'expected JSON such as {{"g": 9.8}}: {error}') from None


def _info(_: click.Context, __: click.Parameter, items: tuple[str, ...]) -> dict[str, str] | None:
    parts = [item.partition("=") for item in items]
    return {name: how or "last" for name, _, how in parts} or None


_JOB_FLAGS: dict[str, dict[str, Any]] = {
    "episodes": {"type": int, "help": f"How many.  [default: {DEFAULT_EPISODES}]"},
    "seed": {"type": int, "default": 0, "help": "Chooses the episodes' seeds."},
    "max_steps": {"type": int, "help": "Cut each episode off here."},
    "env_kwargs": {"metavar": "JSON", "callback": _json_object, "help": "For gymnasium.make."},
    "atari": {"metavar": "JSON", "callback": _json_object, "help": "{} prepares a game's frames."},
    "actions": {"type": click.Choice(["greedy", "sampled"]), "help": "[default: greedy]"},
    "epsilon": {"type": float, "help": "The chance of a random action."},
    "engine": {"help": "auto, gymnasium, compiled or torch.  [default: auto]"},
    "episode_timeout": {"type": float, "metavar": "SECONDS", "help": "Fail a longer episode."},
    "pool": {"help": "The evaluators to run on.  [default: cpu]"},
}
confidence_flag = click.option(
    "--confidence", type=click.FloatRange(0.5, 0.999999), default=0.95, help="Of the intervals."
)
_job_flags = options.together(
    click.option("--env", required=True, metavar="ID", help="Such as CartPole-v1."),
    *(click.option("--" + name.replace("_", "-"), **how) for name, how in _JOB_FLAGS.items()),
    confidence_flag,
    output.json_flag,
)


@click.command()
@click.argument("model")
@model_source.vecnormalize_flag()
@_job_flags
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, a row an episode.")
@click.option("--steps", type=int, help="A budget of steps, in place of --episodes.")
@click.option(
    "--info",
    metavar="NAME[=last|sum]",
    multiple=True,
    callback=_info,
    help="A value of `info` to gather, such as is_success. Repeatable.",
)
@fleets.fleet_flags
def evaluate(
    model: str,
    vecnormalize: str | None,
    env: str,
    confidence: float,
    as_json: bool,
    as_csv: bool,
    **flags: Any,
) -> None:
    """Score a model.zip, a safetensors file or NAME@VERSION."""
    if as_json and as_csv:
        raise click.UsageError("expected either --json or --csv, got both")
    job = _take_job(flags, "steps", "info")
    scored = model_source.find(model, vecnormalize)
    with fleets.open_fleet(flags, scored) as fleet:
        result = fleet.evaluate(env, *scored.arguments, **job)
        if result.model:
            scored = dataclasses.replace(scored, metadata=fleet.models.fetch(result.model).metadata)
    record = Record.of(scored, env, job, result)
    if as_json:
        return output.print_json(record.document(confidence))
    if as_csv:
        return _print_csv(record)
    click.echo(f"{result.model or model} on {env}: {_episodes(len(record.seeds))}")
    columns = [("return", record.returns), ("length", [*map(float, record.lengths)])]
    columns += record.info.items()
    rows = [(name, summarize(values, confidence)) for name, values in columns if _finite(values)]
    _print_summaries("VALUE", rows, confidence)
    for name, values in record.info.items():
        if not _finite(values):
            click.echo(f"Warning: some episodes gave no number for info[{name!r}].", err=True)


@click.command()
@click.argument("a")
@click.argument("b")
@model_source.vecnormalize_flag("--vecnormalize-a")
@model_source.vecnormalize_flag("--vecnormalize-b")
@_job_flags
@fleets.fleet_flags
def compare(
    a: str,
    b: str,
    vecnormalize_a: str | None,
    vecnormalize_b: str | None,
    env: str,
    confidence: float,
    as_json: bool,
    **flags: Any,
) -> None:
    """Score two models on the same seeds, and say whether they differ."""
    job = _take_job(flags)
    pair = model_source.find(a, vecnormalize_a), model_source.find(b, vecnormalize_b)
    with fleets.open_fleet(flags, *pair) as fleet:
        first, second = (fleet.evaluate(env, *one.arguments, **job) for one in pair)
    a, b = first.model or a, second.model or b
    found = statistics.compare(first, second, confidence)
    if as_json:
        about = {"env": env, "models": [a, b], "confidence": confidence}
        verdict = {"significant": found.significant}
        return output.print_json(about | dataclasses.asdict(found) | verdict)
    click.echo(f"{env}: {_episodes(found.a.episodes)} each, on the same seeds")
    _print_summaries("MODEL", [(a, found.a), (b, found.b)], confidence)
    click.echo(
        f"\nFirst minus second: {found.difference:+.5g} {_interval(found.low, found.high)}, "
        f"p = {found.p_value:.2g}. Won {found.wins}, tied {found.ties}, lost {found.losses}."
    )
    if found.significant:
        click.echo(f"{a if found.difference > 0 else b} is better.")
    else:
        click.echo("These episodes do not tell them apart.")


def _take_job(flags: dict[str, Any], *more: str) -> dict[str, Any]:
    job = {name: value for name in (*_JOB_FLAGS, *more) if (value := flags.pop(name)) is not None}
    return job if "steps" in job else {"episodes": DEFAULT_EPISODES} | job


def _print_summaries(heading: str, rows: Iterable[tuple[str, Summary]], confidence: float) -> None:
    interval = f"{100 * confidence:g}%-INTERVAL"
    output.print_table(
        f"{heading} MEAN {interval} STD IQM {interval}",
        [
            (
                *(name, f"{s.mean:.5g}", _interval(s.mean_low, s.mean_high), f"{s.std:.5g}"),
                *(f"{s.iqm:.5g}", _interval(s.iqm_low, s.iqm_high)),
            )
            for name, s in rows
        ],
    )


def _print_csv(record: Record) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    info = [f"info.{name}" for name in record.info]
    writer.writerow(["episode", "seed", "return", "length", "truncated", *info])
    columns = record.seeds, record.returns, record.lengths, record.truncated, *record.info.values()
    writer.writerows(zip(range(len(record.seeds)), *columns, strict=True))


def _finite(values: Iterable[float]) -> bool:
    return all(map(math.isfinite, values))


def _interval(low: float, high: float) -> str:
    return f"[{low:.5g}, {high:.5g}]"


def _episodes(count: int) -> str:
    return f"{count:,} episode{'s' * (count != 1)}"
