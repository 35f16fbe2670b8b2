"""All that a command prints. A user's text is never left able to steer the terminal."""

import json
import math
from collections.abc import Iterable, Mapping
from datetime import datetime

import click

from evalfleet.spec.errors import how_to_install
from evalfleet.spec.text import printable as printable

json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def echo(text: str = "", *, err: bool = False) -> None:
    click.echo(printable_lines(text), err=err)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def print_json(value: object) -> None:
    click.echo(json.dumps(_strict(value), indent=2, default=datetime.isoformat))


def print_table(headings: str, rows: Iterable[Iterable[object]], if_empty: str = "") -> None:
    lines = [headings.split(), *([printable(cell) for cell in row] for row in rows)]
    if len(lines) == 1:
        return click.echo(if_empty)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def print_fallback(reason: str | None, *, err: bool = False) -> None:
    if reason:
        echo(f"A faster engine did not apply: {reason}", err=err)


def missing_extra(extra: str, purpose: str) -> click.ClickException:
    return click.ClickException(f"{purpose} needs the {extra!r} extra. {how_to_install(extra)}")


def _strict(value: object) -> object:
    """JSON has no infinity and no NaN."""
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
