"""The plots of fitness, and of a grid of elites."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from evalfleet.evolve.diversity import Elites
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


def draw_elites(
    elites: Elites,
    cells: Sequence[int],
    ranges: Sequence[tuple[float, float]],
    picture: Path,
    title: str,
) -> None:
    """The first two axes. With more, each square shows the best of the cells behind it."""
    from matplotlib.figure import Figure

    best = np.full([*cells, 1][:2], np.nan)
    np.fmax.at(best, tuple(np.pad(elites.cells, [(0, 0), (0, 1)]).T[:2]), elites.fitness)
    figure = Figure(figsize=(6, 5), layout="constrained")
    axes = figure.add_subplot(xlabel="measure 1", ylabel="measure 2")
    axes.yaxis.set_visible(len(cells) > 1)
    extent = np.ravel([*ranges, (0, 1)][:2]).tolist()
    image = axes.imshow(best.T, origin="lower", extent=extent, aspect="auto", interpolation="none")
    figure.colorbar(image, label="fitness")
    filled = f"{len(elites.fitness):,} of {np.prod(cells):,} cells"
    axes.set_title(f"{title}: {filled}", parse_math=False, usetex=False)
    with replacing(picture) as draft:
        figure.savefig(draft, dpi=150)
