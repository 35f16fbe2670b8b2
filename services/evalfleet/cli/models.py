"""`evalfleet models`."""

import json
from typing import Any

import click

from evalfleet.cli import fleets, model_source, options, output
from evalfleet.client import Fleet
from evalfleet.importers import save_model

_FIELDS = ("name", "version", "metadata", "digest", "create_time")


@click.group()
def models() -> None:
    """List, export, import, share and delete published models."""


@models.command("list")
@click.argument("name", required=False)
@output.json_flag
@options.connection
def list_(name: str | None, as_json: bool, **flags: Any) -> None:
    """List each model's newest version, or all versions of NAME."""
    with _fleet(flags) as fleet:
        if name is None:
            listed = [v for each in fleet.models.names() for v in fleet.models.versions(each)[-1:]]
        else:
            listed = fleet.models.versions(name)
    if as_json:
        return output.print_json([{key: getattr(v, key) for key in _FIELDS} for v in listed])
    output.print_table(
        "MODEL DIGEST CREATED METADATA",
        [
            (
                version.reference,
                version.digest[:12],
                f"{version.create_time.astimezone():%Y-%m-%d %H:%M:%S}",
                json.dumps(version.metadata) if version.metadata else "",
            )
            for version in listed
        ],
        "No models.",
    )


@models.command()
@click.argument("model", metavar="NAME@VERSION")
@click.argument("file", type=click.Path(dir_okay=False))
@options.connection
def export(model: str, file: str, **flags: Any) -> None:
    """Write a version, with its policy and statistics, to a safetensors FILE."""
    with _fleet(flags) as fleet:
        fetched = fleet.models.fetch(model)
    save_model(file, fetched.policy, fetched.weights, fetched.metadata)
    output.echo(f"Saved {fetched.reference} to {file}.")


@models.command("import")
@click.argument("file", type=click.Path(exists=True))
@click.argument("name")
@model_source.vecnormalize_flag()
@options.connection
def import_(file: str, name: str, vecnormalize: str | None, **flags: Any) -> None:
    """Publish a model.zip, a safetensors or ONNX FILE, or a run, as the next version of NAME."""
    found = model_source.find(file, vecnormalize)
    with _fleet(flags) as fleet:
        version = fleet.publish(name, *found.arguments, metadata=found.metadata)
    output.echo(f"{name}@{version}")


@models.command()
@click.argument("model", metavar="NAME@VERSION")
@options.connection
def delete(model: str, **flags: Any) -> None:
    """Delete a version and its scores. Jobs that use it still finish."""
    with _fleet(flags) as fleet:
        fleet.models.delete(model)
    output.echo(f"Deleted {model}.")


@models.command()
@click.argument("name")
@click.option("--keep-last", type=int, required=True, help="How many versions to keep.")
@options.connection
def prune(name: str, keep_last: int, **flags: Any) -> None:
    """Delete all but the newest versions of NAME. Their scores stay, unless none is kept."""
    with _fleet(flags) as fleet:
        deleted = fleet.models.prune(name, keep_last=keep_last)
    output.echo(f"Deleted {len(deleted):,} of the versions of {name}.")


@models.command()
@click.argument("name")
@click.argument("tenants", nargs=-1, metavar="[TENANT]...")
@click.option("--stop", is_flag=True, help="Share it with nobody.")
@options.connection
def share(name: str, tenants: tuple[str, ...], stop: bool, **flags: Any) -> None:
    """Let these tenants, and no others, read and score NAME. With none, say who can.

    The tenant '*' stands for all of them.
    """
    if stop and tenants:
        raise click.UsageError("--stop: expected no tenant beside it")
    with _fleet(flags) as fleet:
        if stop or tenants:
            fleet.models.share(name, tenants)
        readers = tenants if stop or tenants else fleet.models.shared_with(name)
    output.echo(f"{name} is shared with {', '.join(readers) or 'nobody'}.")


def _fleet(flags: dict[str, Any]) -> Fleet:
    return fleets.connect_checked(flags.pop("connect"), **flags)
