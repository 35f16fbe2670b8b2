"""The fitness plot."""

import json
from pathlib import Path

import numpy as np

from evalfleet.importers.files import reading, replacing


def draw(log: Path, picture: Path, title: str) -> None:
    from matplotlib.figure import Figure

    with reading(log, "the log of an evolution run"):
        # A run that is going on may have written only a part of its last line.
        lines = [json.loads(line) for line in log.read_bytes().split(b"\n")[:-1]]
        columns = {
            name: np.array([line[name] for line in lines], np.float64)
            for name in ("generation", "best", "mean")
        }
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="generation", ylabel="fitness")
    generations, marker = columns.pop("generation"), "." * (len(lines) < 50)
    for name, values in columns.items():
        axes.plot(generations, values, label=name, linewidth=1, marker=marker)
    axes.set_title(title, parse_math=False, usetex=False)
    axes.locator_params(axis="x", integer=True)
    axes.grid(alpha=0.3)
    axes.legend()
    with replacing(picture) as draft:
        figure.savefig(draft, dpi=150)
