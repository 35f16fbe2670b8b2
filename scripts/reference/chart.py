"""The Helm chart's values, from values.yaml and the comments in it."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import yaml

from scripts.reference import ROOT
from scripts.reference.markdown import code, table

INTRODUCTION = """\
# Chart values

These are all the values of the Helm chart, from [`values.yaml`](../../helm/evalfleet/values.yaml).
A schema refuses any other. [Deploy on Kubernetes](../how-to/deploy-on-kubernetes.md) shows how to
use them."""


@dataclass
class Entry:
    """A comment, the key below it, and the defaults from there to the next comment."""

    key: str
    comment: str
    defaults: dict[str, str] = field(default_factory=dict)


def page() -> Iterator[str]:
    yield INTRODUCTION
    text = (ROOT / "helm/evalfleet/values.yaml").read_text(encoding="utf-8")
    for name, entries in itertools.groupby(_entries(text), lambda e: e.key.partition(".")[0]):
        yield f"## `{name}`"
        yield table(["Value and default", "Meaning"], map(_row, entries))


def _row(entry: Entry) -> tuple[str, str]:
    settings = [f"{key}: {default}" for key, default in entry.defaults.items()]
    return "<br>".join(map(code, settings or [entry.key])), entry.comment


def _entries(text: str) -> list[Entry]:
    lines, entries = [line.strip() for line in text.splitlines()], []
    for key, line, value in _keys(yaml.compose(text)):
        above = itertools.takewhile(lambda text: text.startswith("#"), reversed(lines[:line]))
        if comment := " ".join(part.removeprefix("# ") for part in reversed([*above])):
            entries.append(Entry(key, comment))
        if value:
            entries[-1].defaults[key] = text[value.start_mark.index : value.end_mark.index]
    return entries


def _keys(node: yaml.Node, prefix: str = "") -> Iterator[tuple[str, int, yaml.Node | None]]:
    """Each dotted key with its line, and with its value unless a block of more keys follows."""
    for key, value in node.value:
        is_block = isinstance(value, yaml.MappingNode) and not value.flow_style
        yield prefix + key.value, key.start_mark.line, None if is_block else value
        if is_block:
            yield from _keys(value, f"{prefix}{key.value}.")
