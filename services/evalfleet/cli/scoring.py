"""`evalfleet evaluate` and `compare`."""

import csv
import dataclasses
import json
import sys
from collections.abc import Iterable
from typing import Any

import click
import numpy as np

from evalfleet.analysis import info, statistics
from evalfleet.analysis.statistics import Summary, summarize
from evalfleet.cli import fleets, model_source, options, output
from evalfleet.cli.record import Record
from evalfleet.spec.agent import noted_conditions
from evalfleet.spec.options import EPISODE_OPTIONS
from evalfleet.spec.result import Result

DEFAULT_EPISODES = 100


def _json_object(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f'expected JSON such as {{"g": 9.8}}: {error}') from None


def _info(_: click.Context, __: click.Parameter, items: tuple[str, ...]) -> info.Wanted | None:
    wanted: dict[str, list[str]] = {}
    for item in items:
        name, _equals, how = item.partition("=")
        if (how := how or "last") not in wanted.setdefault(name, []):
            wanted[name].append(how)
    return {name: hows if len(hows) > 1 else hows[0] for name, hows in wanted.items()} or None


_JOB_FLAGS: dict[str, dict[str, Any]] = {
    "episodes": {"type": int, "help": f"Episodes to play.  [default: {DEFAULT_EPISODES}]"},
    "seed": {"type": int, "default": 0, "help": "Chooses the episodes' seeds."},
    "max_steps": {"type": int, "help": "Cut each episode off here."},
    "env_kwargs": {
        "metavar": "JSON",
        "callback": _json_object,
        "help": "Arguments for gymnasium.make.",
    },
    "wrappers": {
        "metavar": "JSON",
        "callback": _json_object,
        "help": 'Wrappers, as in ["TimeFeature", ["FrameStackObservation", {"stack_size": 2}]].',
    },
    "reset_options": {
        "metavar": "JSON",
        "callback": _json_object,
        "help": "Options for the environment's reset.",
    },
    "atari": {
        "metavar": "JSON",
        "callback": _json_object,
        "help": "Atari preprocessing: {} gives the usual settings.",
    },
    "actions": {
        "type": click.Choice(["greedy", "sampled"]),
        "help": "Take the best action, or draw one.  [default: greedy]",
    },
    "epsilon": {"type": float, "help": "The chance of a random action."},
    "engine": {"help": "auto, gymnasium, compiled, torch or warp.  [default: auto]"},
    "episode_timeout": {"type": float, "metavar": "SECONDS", "help": "Fail a longer episode."},
    "pool": {"help": "The evaluators to run on.  [default: cpu]"},
}
job_flags = options.together(
    *(click.option("--" + name.replace("_", "-"), **how) for name, how in _JOB_FLAGS.items())
)
confidence_flag = click.option(
    "--confidence", type=click.FloatRange(0.5, 0.999999), default=0.95, help="The intervals' level."
)
_shared_flags = options.together(
    click.option(
        "--env",
        metavar="ID",
        help="The environment, such as CartPole-v1.  [default: the one that the model names]",
    ),
    job_flags,
    confidence_flag,
    output.json_flag,
)


@click.command()
@click.argument("model")
@model_source.vecnormalize_flag()
@_shared_flags
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, a row an episode.")
@click.option("--steps", type=int, help="A budget of steps, in place of --episodes.")
@click.option(
    "--info",
    metavar="NAME[=last|sum|mean|max|min]",
    multiple=True,
    callback=_info,
    help="A value of `info` to gather, such as is_success. Repeatable, for one name too.",
)
@fleets.fleet_flags
def evaluate(
    model: str,
    vecnormalize: str | None,
    env: str | None,
    confidence: float,
    as_json: bool,
    as_csv: bool,
    **flags: Any,
) -> None:
    """Score a model.zip, a safetensors or ONNX file, a run's folder or NAME@VERSION.

    The options that the model was saved with apply, unless a flag overrides them.
    """
    if as_json and as_csv:
        raise click.UsageError("expected either --json or --csv, got both")
    job = take_job(flags, "steps", "info")
    scored = model_source.find(model, vecnormalize, flags["env_module"], "wrappers" in job)
    with fleets.open_fleet(flags, scored) as fleet:
        scored = scored.resolved(fleet)
        job = scored.job(env := scored.env(env), job)
        result = fleet.evaluate(env, *scored.arguments, **job)
    record = Record.of(scored, env, job, result)
    columns = info.columns(result.info, job.get("info", {}))
    summaries = _summarize_info(columns, confidence)
    if as_json:
        added = {
            "info_summaries": {name: dataclasses.asdict(one) for name, one in summaries.items()},
            "fallback": result.fallback,
        }
        return output.print_json(record.document(confidence) | added)
    if as_csv:
        output.print_fallback(result.fallback, err=True)
        return _print_csv(record, columns)
    output.echo(f"{result.model or scored.name} on {env}: {_episodes(len(record.seeds))}")
    output.print_fallback(result.fallback)
    rows = [("return", summarize(record.returns, confidence))]
    rows += [("length", summarize(record.lengths, confidence)), *summaries.items()]
    _print_summaries("VALUE", rows, confidence)


@click.command()
@click.argument("a")
@click.argument("b")
@model_source.vecnormalize_flag("--vecnormalize-a")
@model_source.vecnormalize_flag("--vecnormalize-b")
@_shared_flags
@click.option(
    "--fail-if-worse", is_flag=True, help="Exit with status 1 if A is significantly worse than B."
)
@fleets.fleet_flags
def compare(
    a: str,
    b: str,
    vecnormalize_a: str | None,
    vecnormalize_b: str | None,
    env: str | None,
    confidence: float,
    as_json: bool,
    fail_if_worse: bool,
    **flags: Any,
) -> None:
    """Score two models on the same seeds, and say whether they differ.

    To gate a release, name the candidate first and the baseline second.
    """
    job = take_job(flags)
    pair = [
        model_source.find(*one, flags["env_module"], "wrappers" in job)
        for one in ((a, vecnormalize_a), (b, vecnormalize_b))
    ]
    with fleets.open_fleet(flags, *pair) as fleet:
        pair = [one.resolved(fleet) for one in pair]
        env = env or _common_env(*pair)
        jobs = [one.job(env, job) for one in pair]
        _warn_of_other_tasks(*jobs)
        first, second = (
            fleet.evaluate(env, *one.arguments, **own) for one, own in zip(pair, jobs, strict=True)
        )
    a, b = first.model or a, second.model or b
    found, fallback = statistics.compare(first, second, confidence), _fallback_of(first, second)
    if as_json:
        about = {"env": env, "models": [a, b], "confidence": confidence, "fallback": fallback}
        verdict = {"significant": found.significant}
        output.print_json(about | dataclasses.asdict(found) | verdict)
    else:
        _print_comparison(env, a, b, found, fallback, confidence)
    if fail_if_worse and found.significant and found.difference < 0:
        raise click.ClickException(f"{a} is worse than {b}.")


def _common_env(a: model_source.ModelSource, b: model_source.ModelSource) -> str:
    named = {env: None for one in (a, b) if (env := noted_conditions(one.metadata)[0])}
    if len(named) > 1:
        raise click.UsageError(f"expected --env, since the models name {' and '.join(named)}.")
    return a.env(next(iter(named), None))


def _warn_of_other_tasks(a: dict[str, Any], b: dict[str, Any]) -> None:
    if differing := [name for name in EPISODE_OPTIONS if a.get(name) != b.get(name)]:
        names = ", ".join(differing)
        output.echo(f"Warning: each model plays with its own {names}, which differ.", err=True)


def _print_comparison(
    env: str, a: str, b: str, found: statistics.Comparison, fallback: str | None, confidence: float
) -> None:
    output.echo(f"{env}: {_episodes(found.a.episodes)} each, on the same seeds")
    output.print_fallback(fallback)
    _print_summaries("MODEL", [(a, found.a), (b, found.b)], confidence)
    output.echo(
        f"\nFirst minus second: {found.difference:+.5g} {_interval(found.low, found.high)}, "
        f"p = {found.p_value:.2g}. Won {found.wins}, tied {found.ties}, lost {found.losses}."
    )
    if found.significant:
        output.echo(f"{a if found.difference > 0 else b} is better.")
    else:
        output.echo("These episodes do not tell them apart.")


def take_job(flags: dict[str, Any], *more: str) -> dict[str, Any]:
    job = {name: value for name in (*_JOB_FLAGS, *more) if (value := flags.pop(name)) is not None}
    return job if "steps" in job else {"episodes": DEFAULT_EPISODES} | job


def _fallback_of(*results: Result) -> str | None:
    return "; ".join(dict.fromkeys(filter(None, (one.fallback for one in results)))) or None


def _summarize_info(columns: dict[str, info.Values], confidence: float) -> dict[str, Summary]:
    """Warns of each that leaves episodes out, or has no summary."""
    summaries = {}
    for name, column in columns.items():
        given, about = info.given(column), f"Warning: info[{name!r}]"
        if not np.isfinite(given).all():
            output.echo(f"{about} has no summary, since a value is infinite.", err=True)
        elif len(given):
            summaries[name] = summarize(given, confidence)
            if len(given) < len(column):
                over = f"the {len(given):,} of {_episodes(len(column))} that gave it"
                output.echo(f"{about} is summed up over {over}.", err=True)
    return summaries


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


def _print_csv(record: Record, gathered: dict[str, info.Values]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    names = [f"info.{name}" for name in gathered]
    writer.writerow(["episode", "seed", "return", "length", "truncated", *names])
    columns = record.seeds, record.returns, record.lengths, record.truncated
    values = (column.tolist() for column in gathered.values())
    writer.writerows(zip(range(len(record.seeds)), *columns, *values, strict=True))


def _interval(low: float, high: float) -> str:
    return f"[{low:.5g}, {high:.5g}]"


def _episodes(count: int) -> str:
    return f"{count:,} episode{'s' * (count != 1)}"
