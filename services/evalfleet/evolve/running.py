"""An experiment from start to finish, in a folder."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from evalfleet import Fleet
from evalfleet.evolve import plot
from evalfleet.evolve.checkpointer import Checkpointer
from evalfleet.evolve.config import Experiment
from evalfleet.evolve.diversity import QualityDiversity
from evalfleet.evolve.evolution import Evolution, Generation
from evalfleet.evolve.folder import (
    BEST,
    CONFIG,
    ELITES,
    ELITES_PLOT,
    LOG,
    PLOT,
    TEST,
    claim,
    write_json,
)
from evalfleet.importers.files import File, as_path, reading, replacing
from evalfleet.spec.errors import ConfigurationError

_CHECKPOINT_SHARE = 0.05  # of the run's time, unless the config says how often
_PLOT_SECONDS = 30
_ELITES_VERSION = 1


def run(
    fleet: Fleet,
    experiment: Experiment,
    out: File,
    watch: Callable[[Generation], object] = lambda _: None,
    *,
    on_fallback: Callable[[str], object] = lambda _: None,
) -> dict[str, Any]:
    """Run an experiment in the folder `out`, or go on with it there. Gives what `test.json` holds.

    Args:
        watch: Is shown each generation as it ends.
        on_fallback: Is told why a faster engine did not apply, once for each reason.

    Raises:
        ConfigurationError: The experiment cannot run, or the folder is another run's.
        CheckpointError: A file of the run is damaged, or cannot be written.
    """
    folder, experiment = as_path("out", out), experiment.continued_in(out)
    evolution = experiment.start(fleet)
    with claim(folder, experiment.config):
        checkpointer = Checkpointer(folder, evolution)
        if evolution.generation > experiment.generations:
            raise ConfigurationError(
                f"{folder}: it holds {evolution.generation:,} generations already, more than the "
                f"{experiment.generations:,} asked for. Choose another folder"
            )
        if not _is_over(evolution, experiment) or not (folder / TEST).exists():
            for outdated in (TEST, BEST):
                (folder / outdated).unlink(missing_ok=True)
            write_json(folder / CONFIG, experiment.config)
            checkpointer.rewind()
            _evolve(evolution, experiment, checkpointer, folder, watch, on_fallback)
            _show(evolution, experiment, folder)
            _test(evolution, experiment, folder)
        with reading(folder / TEST, "the final test's outcome"):
            return dict(json.loads((folder / TEST).read_bytes()))


def _evolve(
    evolution: Evolution,
    experiment: Experiment,
    checkpointer: Checkpointer,
    folder: Path,
    watch: Callable[[Generation], object],
    on_fallback: Callable[[str], object],
) -> None:
    told: set[str] = set()
    every = experiment.config["checkpoint_every"]
    save_at, draw_at = 0.0, time.monotonic() + _PLOT_SECONDS
    while not _is_over(evolution, experiment):
        line = evolution.step()
        checkpointer.record(line)
        now = time.monotonic()
        is_due = line.generation % every == 0 if every else now >= save_at
        if is_due or _is_over(evolution, experiment):
            checkpointer.save()
            save_at = now + (time.monotonic() - now) / _CHECKPOINT_SHARE
        if (reason := evolution.fallback) and reason not in told:
            told.add(reason)
            on_fallback(reason)
        watch(line)
        if now >= draw_at:
            _show(evolution, experiment, folder)
            draw_at = now + _PLOT_SECONDS


def _is_over(evolution: Evolution, experiment: Experiment) -> bool:
    return evolution.generation == experiment.generations or bool(
        experiment.stop.reached(evolution)
    )


def _show(evolution: Evolution, experiment: Experiment, folder: Path) -> None:
    plot.draw(folder / LOG, folder / PLOT, experiment.env)
    if isinstance(grid := evolution.optimiser, QualityDiversity):
        elites = grid.elites()
        plot.draw_elites(elites, grid.cells, grid.ranges, folder / ELITES_PLOT, experiment.env)
        with replacing(folder / ELITES) as draft:
            np.savez(draft, format_version=_ELITES_VERSION, **elites._asdict())


def _test(evolution: Evolution, experiment: Experiment, folder: Path) -> None:
    episodes = experiment.config["test_episodes"]
    finalists = evolution.test(episodes)
    about = evolution.scoring.conditions | {"generation": evolution.generation}
    winner = finalists[0]
    winner.contender.save(folder / BEST, about | {"name": winner.name})
    scores = [{"name": f.name, "fitness": f.fitness, "std": f.returns.std()} for f in finalists]
    job = {"episodes": episodes, "seed": evolution.test_seed}
    if reached := experiment.stop.reached(evolution):
        about["stopped"] = reached
    write_json(folder / TEST, about | job | {"finalists": scores})  # Last: it marks the end.
