"""Draws a run's results: `python -m benchmarks.chart RESULTS.json CHART.svg`."""

import json
import sys
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

TITLES = {
    "pendulum": "A population on Pendulum",
    "cartpole": "A population on CartPole",
    "hopper": "A population on Hopper",
    "cheetah": "A population on HalfCheetah",
    "any-env": "An environment in Python",
    "checkpoint": "One checkpoint on Pendulum",
}
OURS = {"service": "evalfleet service", "local": "evalfleet local()"}
NAMES = OURS | {
    "rollout": "mujoco.rollout (limit)",
    "bare": "bare loop (limit)",
    "pool": "process pool",
    "gymnax": "gymnax",
    "envpool": "EnvPool",
    "sb3": "Stable-Baselines3",
    "evotorch": "EvoTorch",
    "ray": "Ray",
    "dask": "Dask",
}
# Middle tones on no background, which read on a light page and on a dark one.
INK, BLUE, GREY = "#737c87", "#2f81f7", "#8b949e99"
STYLE: Any = {"font.size": 10, "text.color": INK, "ytick.color": INK, "svg.hashsalt": "evalfleet"}


def draw(results: Path, chart: Path) -> None:
    """A panel for each workload in TITLES that was measured. With none, it writes nothing."""
    run = json.loads(results.read_text())
    panels: dict[str, list[dict[str, Any]]] = {}
    for entry in run["entries"]:
        if entry["spread"] and entry["workload"] in TITLES and entry["contestant"] in NAMES:
            panels.setdefault(entry["workload"], []).append(entry)
    if not panels:
        return
    rows, most = (len(panels) + 1) // 2, max(map(len, panels.values()))
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(9, 0.4 + rows * (0.5 + 0.23 * most)), layout="constrained")
        for number, (workload, entries) in enumerate(panels.items(), 1):
            _panel(figure.add_subplot(rows, 2, number), TITLES[workload], entries, most)
        cores = run["machine"]["cores"]
        caption = f"Steps a second on {cores} cores: the median, and the range over rounds"
        figure.supxlabel(caption, fontsize=10)
        figure.savefig(chart, transparent=True, metadata={"Date": None})


def _panel(axes: Axes, title: str, entries: list[dict[str, Any]], places: int) -> None:
    entries = sorted(entries, key=lambda entry: -entry["spread"]["median"])
    for place, entry in enumerate(entries):
        median, low, high = (entry["spread"][name] for name in ("median", "low", "high"))
        axes.barh(place, median, 0.7, color=BLUE if entry["contestant"] in OURS else GREY)
        axes.plot([low, high], [place, place], color=INK, linewidth=1)
        axes.annotate(
            _brief(median), (high, place), (4, 0), textcoords="offset points", va="center"
        )
    axes.set_yticks(range(len(entries)), [NAMES[entry["contestant"]] for entry in entries])
    axes.set(xlim=(0, 1.25 * axes.get_xlim()[1]), ylim=(places - 0.5, -0.6), xticks=[])
    axes.set_title(title, loc="left", fontsize=10.5, fontweight="bold")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def _brief(rate: float) -> str:
    rate = float(f"{rate:.3g}")
    return f"{rate / 1e6:g} M" if rate >= 1e6 else f"{rate / 1e3:g} k"


if __name__ == "__main__":
    draw(*map(Path, sys.argv[1:]))
