"""`report.html`: one file with no script, which needs nothing from the network."""

import base64
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from evalfleet.spec.text import printable
from evalfleet.study import plots

Plain = Mapping[str, Any]


def page(summary: Plain) -> str:
    agents, algorithms = summary["agents"], summary["algorithms"]
    names = sorted({agent["algorithm"] for agent in agents if agent["summary"]})
    colours = dict(zip(names, itertools.cycle(plots.COLOURS)))
    with plots.style():
        figures = {
            "intervals": algorithms and plots.intervals(algorithms, colours),
            "profiles": algorithms and plots.profiles(algorithms, colours),
            "curves": [
                (task, {run[0]["algorithm"] for run in runs}, plots.curves(runs, colours))
                for task, runs in _curves(agents).items()
            ],
        }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": _number, "image": _image, "compact": _compact}
    return templates.get_template("report.html.jinja").render(
        summary, figures=figures, colours=colours, statistics=plots.TITLES
    )


def _curves(agents: Sequence[Plain]) -> dict[str, list[list[Plain]]]:
    """For each task, its runs that were scored at several steps."""
    runs: dict[tuple[str, str, str], list[Plain]] = {}
    for agent in agents:
        if agent["summary"] and agent["step"] is not None:
            runs.setdefault((agent["task"], agent["algorithm"], agent["run"]), []).append(agent)
    found: dict[str, list[list[Plain]]] = {}
    for (task, *_), run in sorted(runs.items()):
        if len({agent["step"] for agent in run}) > 1:
            found.setdefault(task, []).append(sorted(run, key=lambda agent: agent["step"]))
    return found


def _number(value: float | None, digits: int = 1) -> str:
    """Small returns get more digits, so that 0.04 does not read as 0.0."""
    if value is None:
        return "?"
    return f"{value:,.{digits if abs(value) >= 10 else max(digits, 3)}f}"


def _image(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def _compact(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
