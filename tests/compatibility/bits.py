"""Checks that two versions of evalfleet give the same bits on this machine.

PYTHONPATH=OLD_CHECKOUT/services python -m tests.compatibility.bits write old.json
PYTHONPATH=services python -m tests.compatibility.bits write new.json
python -m tests.compatibility.bits compare old.json new.json
"""

import re
import sys
from dataclasses import replace
from pathlib import Path

import click

import evalfleet as ef
from tests.compatibility import documents
from tests.compatibility.envs import ENVS
from tests.compatibility.jobs import JOBS

FILE = click.Path(dir_okay=False, path_type=Path)


@click.group(help=__doc__.splitlines()[0])
def main():
    pass


@main.command()
@click.argument("out", type=FILE)
@click.option("--long", is_flag=True, help="35 candidates and up to 200 steps, not 2 and 10.")
@click.option("--only", default="", metavar="REGEX", help="Run the jobs whose names match.")
@click.option("--workers", default=1)
def write(out, long, only, workers):
    """Run the jobs with whichever evalfleet is imported."""
    click.echo(f"Running {Path(ef.__file__).parent}")
    size = {"candidates": 35, "max_steps": 200} if long else {}
    results = {}
    with ef.local(workers, [ENVS]) as fleet:
        for name in filter(re.compile(only).search, JOBS):
            try:
                results[name] = replace(JOBS[name], **size).run(fleet)
            except ef.EvalfleetError as error:
                click.echo(f"{name} failed: {error}", err=True)
                results[name] = {"error": str(error)}
    documents.write(out, results)


@main.command()
@click.argument("old", type=FILE)
@click.argument("new", type=FILE)
def compare(old, new):
    """Compare every job of NEW with the same job of OLD, bit for bit."""
    before, after = documents.read(old), documents.read(new)
    changed = 0
    for name, result in after.items():
        if lines := documents.differences(before[name], result, path=name):
            changed += 1
            click.echo(result.get("error") or "\n".join(lines[:3]))
            click.echo(f"{name}: {len(lines)} values differ\n")
    click.echo(f"{len(after) - changed} of {len(after)} jobs have the same bits.")
    sys.exit(1 if changed or not after else 0)


if __name__ == "__main__":
    main()
