"""Which training run each checkpoint is of, and which checkpoint stands for each run."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import PurePath

from evalfleet.study import names
from evalfleet.study.discovery import Checkpoint
from evalfleet.study.rows import Row


def placed(rows: Mapping[Checkpoint, Row], by_path: bool) -> list[Row]:
    """The rows with their runs, steps and algorithms. One file's run depends on the others."""
    paths = {one: names.with_step_spelt(PurePath(one.name), row.step) for one, row in rows.items()}
    runs, found = names.runs_of(paths.values()), []
    for one, row in rows.items():
        path = paths[one]
        run = PurePath(os.path.relpath(one.run_folder, one.base)) if one.run_folder else runs[path]
        run = run if run.name.strip(".") else PurePath((one.run_folder or one.base).name)
        by_name = str(shared) if (shared := names.without_seed(run)).name else "unnamed"
        algorithm = str(one.root) if by_path else row.algorithm or by_name * bool(row.env)
        step = row.step if (named := names.step_of(PurePath(one.name))) is None else named
        rank = names.stage(path), step or 0
        found.append(replace(row, run=str(run), algorithm=algorithm, step=step, rank=rank))
    return found


def finals(rows: Iterable[Row]) -> list[Row]:
    """The checkpoint that stands for each run. A copy of another run's is no new run."""
    scored = [row for row in rows if len(row.returns)]
    ranked = sorted(scored, key=lambda row: row.rank)
    last = {(row.algorithm, row.task, row.run): row for row in ranked}
    unique: dict[object, Row] = {}
    for row in scored:
        if row.episodes and last[row.algorithm, row.task, row.run] is row:
            unique.setdefault((row.algorithm, row.task, row.episodes.weights_digest), row)
    return list(unique.values())
