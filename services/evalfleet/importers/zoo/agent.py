"""A `model.zip` with all that belongs to it: its statistics, and the conditions of its run."""

import re
import warnings
from pathlib import Path
from typing import Any, Literal

from evalfleet.importers.sb3 import description
from evalfleet.importers.sb3.archive import GOAL_KEYS, Archive
from evalfleet.importers.zoo.conditions import Conditions, conditions
from evalfleet.importers.zoo.run import Run
from evalfleet.spec.agent import TrainedAgent
from evalfleet.spec.errors import CheckpointError

_CHECKPOINT = re.compile(r"(.*)_(\d+_steps)")  # As `CheckpointCallback` names them.


def read_agent(path: Path, vecnormalize: Path | Literal[False] | None) -> TrainedAgent:
    archive, run = Archive.read(path), Run.around(path)
    file = _statistics_of(archive, run) if vecnormalize is None else vecnormalize or None
    statistics = archive.statistics(file) if file else None
    with archive.reading():
        is_first_her = description.is_first_her(archive.data)
    found = conditions(run, statistics) if run else Conditions()
    options = found.options
    if is_first_her:
        joining = ["JoinKeys", {"keys": list(GOAL_KEYS)}]
        options = options | {"wrappers": [*options.get("wrappers", []), joining]}
    if statistics and run and run.frame_stack:
        statistics = statistics.stacked(run.frame_stack)
    policy, weights = archive.convert(statistics)
    noted: dict[str, Any] = {"statistics": file and str(file), "env": found.env, "options": options}
    metadata = archive.metadata() | found.metadata | {k: v for k, v in noted.items() if v}
    return TrainedAgent(
        env=found.env, policy=policy, weights=weights, options=options, metadata=metadata
    )


def _statistics_of(archive: Archive, run: Run | None) -> Path | None:
    """Only a file that can belong to no other model is taken."""
    path, nearby = archive.path, archive.statistics_nearby()
    checkpoint = _CHECKPOINT.fullmatch(path.stem)
    own = checkpoint and path.with_name(f"{checkpoint[1]}_vecnormalize_{checkpoint[2]}.pkl")
    if own and own.is_file():
        return own
    if run:
        return _statistics_of_run(run, path, is_earlier=bool(checkpoint))
    is_alone = len(nearby) == len([*path.parent.glob("*.zip")]) == 1 and not checkpoint
    if is_alone and archive.was_normalized() is not False:
        return nearby[0]
    archive.warn_of_missing_statistics(stacklevel=5)
    return None


def _statistics_of_run(run: Run, path: Path, is_earlier: bool) -> Path | None:
    if not run.normalizes:
        return None
    if not (file := run.statistics_file()):
        raise CheckpointError(
            f"{path}: expected {run.folder / 'vecnormalize.pkl'}, since config.yml has normalize, "
            "got no such file"
        )
    if is_earlier:
        warnings.warn(
            f"{path} has no statistics of its own. It is scored with those of a later step, in "
            f"{file}, as the RL Zoo scores it.",
            RuntimeWarning,
            stacklevel=5,
        )
    return file
