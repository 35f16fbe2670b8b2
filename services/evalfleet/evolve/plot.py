"""The fitness plot."""

import json
from pathlib import Path

import numpy as np

from evalfleet.importers.files import replacing


def draw(log: Path, picture: Path, title: str) -> None:
    from matplotlib.figure import Figure

    lines = [json.loads(line) for line in log.read_bytes().splitlines()]
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="generation", ylabel="fitness")
    generations = [line["generation"] for line in lines]
    for name in ("best", "mean"):
        values = np.array([line[name] for line in lines], np.float64)
        axes.plot(generations, values, label=name, linewidth=1, marker="." * (len(lines) < 50))
    axes.set_title(title, parse_math=False)
    axes.locator_params(axis="x", integer=True)
    axes.grid(alpha=0.3)
    axes.legend()
    with replacing(picture) as draft:
        figure.savefig(draft, dpi=150)
