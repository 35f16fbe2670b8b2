"""The report's figures, each as SVG. They are drawn from what `summary.json` holds."""

import io
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib
import matplotlib.style
import numpy as np
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from evalfleet.spec.text import printable

Plain = Mapping[str, Any]

TITLES = {"iqm": "IQM", "median": "Median", "mean": "Mean", "optimality_gap": "Optimality gap"}
COLOURS = [to_hex(c) for name in ("tab10", "Dark2") for c in matplotlib.colormaps[name].colors]
_STYLE = {
    "text.parse_math": False,  # A name with dollar signs is a name.
    "svg.fonttype": "none",  # The browser draws the text, and has glyphs for every script.
    "svg.hashsalt": "evalfleet",  # Equal scores make equal files.
    "font.size": 9,
    "axes.grid": True,
    "grid.alpha": 0.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_LONGEST_LABEL = 28
_ENDS = ("value", "low", "high")
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def style() -> Any:
    """Whatever the user's matplotlibrc says, such as to set text with LaTeX."""
    return matplotlib.style.context(_STYLE, after_reset=True)


def intervals(algorithms: Sequence[Plain], colours: Mapping[str, str]) -> bytes:
    count = len(algorithms)
    figure = _figure(10, 0.9 + 0.3 * count, left=2.2, top=0.35, bottom=0.35)
    shades = [colours[one["algorithm"]] for one in algorithms]
    for axes, (key, title) in zip(figure.subplots(1, len(TITLES)), TITLES.items(), strict=True):
        value, low, high = ([one[key][end] for one in algorithms] for end in _ENDS)
        axes.hlines(range(count), low, high, shades, linewidth=9, alpha=0.5)
        axes.scatter(value, range(count), 130, "black", marker="|", zorder=3)
        axes.set(ylim=(count - 0.5, -0.5), yticks=[])
        axes.set_title(title, y=1)
        axes.xaxis.set_major_locator(_ticks(4))
    figure.axes[0].set_yticks(range(count), [_label(one["algorithm"]) for one in algorithms])
    return _svg(figure)


def profiles(algorithms: Sequence[Plain], colours: Mapping[str, str]) -> bytes:
    figure = _figure(7, 3.4)
    axes = figure.add_subplot(xlabel="normalised score", ylabel="share of runs above it")
    for one in algorithms:
        profile, colour = one["profile"], colours[one["algorithm"]]
        _band(axes, profile["thresholds"], *(profile[end] for end in _ENDS), colour=colour)
    return _svg(figure)


def curves(runs: Iterable[Sequence[Plain]], colours: Mapping[str, str]) -> bytes:
    """A line through the checkpoints of each run."""
    figure = _figure(4.6, 2.8)
    axes = figure.add_subplot(xlabel="step", ylabel="mean return")
    for agents in runs:
        steps = [agent["step"] for agent in agents]
        columns = ([a["summary"][key] for a in agents] for key in ("mean", "mean_low", "mean_high"))
        _band(axes, steps, *columns, colour=colours[agents[0]["algorithm"]], marker=".")
    axes.xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=_ticks(5, integer=True))
    axes.yaxis.set_major_locator(_ticks(5))
    return _svg(figure)


def _band(axes: Any, *columns: Sequence[float | None], colour: str, marker: str = "") -> None:
    x, centre, low, high = np.array(columns, float)
    axes.plot(x, centre, color=colour, marker=marker, linewidth=1.2)
    axes.fill_between(x, low, high, color=colour, alpha=0.15, linewidth=0)


def _figure(
    width: float, height: float, left: float = 0.75, top: float = 0.15, bottom: float = 0.5
) -> Any:
    """Margins are in inches. They are fixed, since a layout engine draws everything twice."""
    figure = Figure((width, height))
    figure.subplots_adjust(left / width, bottom / height, 1 - 0.2 / width, 1 - top / height)
    return figure


def _ticks(most: int, integer: bool = False) -> Any:
    return MaxNLocator(most, steps=[1, 2, 5, 10], integer=integer)


def _label(name: str) -> str:
    label = printable(name)
    return label if len(label) <= _LONGEST_LABEL else "…" + label[1 - _LONGEST_LABEL :]


def _svg(figure: Any) -> bytes:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        FigureCanvasSVG(figure).print_svg(file := io.BytesIO(), metadata=_NO_METADATA)
    return file.getvalue()
