"""`evalfleet replay`."""

import math
from pathlib import Path
from typing import Any

import click
import numpy as np

from evalfleet.cli import fleets, model_source, output
from evalfleet.cli.record import Record
from evalfleet.importers.kinds import Kind, check_kind, kind_of
from evalfleet.spec import checks

FORMATS = (".gif", ".mp4")
MODEL_EPISODES = 10
_TAKES = (
    "what `evalfleet evaluate --json` prints, a safetensors file or the folder of an evolution run"
)


@click.command()
@click.argument("result", type=click.Path(exists=True), metavar="RESULT|MODEL")
@click.option(
    "--episode",
    default="0",
    metavar="N|best|worst|median",
    help="The episode to replay, counted from 0.",
)
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="Film it, to this .gif or .mp4."
)
@click.option(
    "--env",
    metavar="ID",
    help="The environment of a MODEL.  [default: the one that it names]",
)
@click.option("--model", help="The model, if it is no longer where the result says.")
@model_source.vecnormalize_flag()
@click.option("--pool", help="The evaluators to run on.  [default: cpu]")
@fleets.fleet_flags
def replay(
    result: str,
    episode: str,
    out: Path | None,
    env: str | None,
    model: str | None,
    vecnormalize: str | None,
    pool: str | None,
    **flags: Any,
) -> None:
    """Run an episode of `evaluate --json` again, check its return, and film it.

    A MODEL, which is a safetensors file or the folder of a run, is first
    scored on ten episodes.
    """
    if out and out.suffix.lower() not in FORMATS:
        raise checks.invalid("--out", "a name that ends in " + " or ".join(FORMATS), out.name)
    if kind_of(path := Path(result)) in (Kind.SAFETENSORS, Kind.FOLDER):
        record = _scored(
            model_source.find(result, vecnormalize, flags["env_module"]), env, pool, flags
        )
    elif env:
        raise click.UsageError(f"--env goes with a safetensors file; {result} has its own.")
    else:
        check_kind(path, _TAKES, Kind.JSON)
        record = Record.read(result)
    index = _choose(episode, record.returns)
    seed, recorded = record.seeds[index], record.returns[index]
    statistics: Any = vecnormalize or (None if model else record.vecnormalize or False)
    found = model_source.find(model or record.model, statistics, has_wrappers=True)
    # Scored by its weights, so that one episode does not become a version's score.
    job: dict[str, Any] = record.options | {"seeds": [seed], "pool": pool, "engine": record.engine}
    with fleets.open_fleet(flags | {"workers": flags["workers"] or 1}, found) as fleet:
        arguments = found.arguments
        if found.is_version:
            fetched = fleet.models.fetch(found.name)
            arguments = fetched.policy, fetched.weights
        again = fleet.evaluate(record.env, *arguments, **job)
        if again.weights_digest != record.weights_digest:
            raise click.ClickException(
                f"{found.name} is not the model that was scored: expected the digest "
                f"{record.weights_digest[:12]}, got {again.weights_digest[:12]}"
            )
        returned = float(again.returns[0, 0])
        if not _agree(returned, recorded):
            raise click.ClickException(
                f"episode {index} (seed {seed}): expected the return {recorded}, got {returned}. "
                "The environment or the statistics have changed, or its seed does not decide it."
            )
        if record.engine == "compiled":  # The film is Gymnasium's, so it takes Gymnasium's actions.
            job["engine"] = "gymnasium"
        samples = fleet.collect(record.env, *arguments, **job) if out else None
    output.echo(f"Episode {index} (seed {seed}) returned {returned:.6g}, as recorded.")
    if out is None or samples is None:
        return

    from evalfleet.cli.video import write_video

    filmed = write_video(
        out, record.env, record.options, flags["env_module"], seed, samples.actions
    )
    output.echo(f"Saved {len(samples):,} steps to {out}.")
    if not _agree(filmed, recorded):
        raise click.ClickException(
            f"the film shows another episode: expected the return {recorded}, got {filmed}. "
            "Evaluate with --engine gymnasium on this machine for a film that is exact."
        )


def _scored(
    model: model_source.ModelSource, env: str | None, pool: str | None, flags: dict[str, Any]
) -> Record:
    job = model.job(env := model.env(env), {})
    with fleets.open_fleet(flags, model) as fleet:
        result = fleet.evaluate(env, *model.arguments, episodes=MODEL_EPISODES, pool=pool, **job)
    return Record.of(model, env, job, result)


def _choose(episode: str, returns: list[float]) -> int:
    ranked = np.argsort(returns, kind="stable").tolist()
    named = {"worst": ranked[0], "median": ranked[len(ranked) // 2], "best": ranked[-1]}
    if episode in named:
        return int(named[episode])
    if not episode.isdecimal() or int(episode) >= len(returns):
        raise checks.invalid(
            "--episode", f"0 to {len(returns) - 1}, best, worst or median", episode
        )
    return int(episode)


def _agree(a: float, b: float) -> bool:
    """Another kind of processor may round otherwise."""
    return math.isclose(a, b, rel_tol=1e-4, abs_tol=1e-6)
