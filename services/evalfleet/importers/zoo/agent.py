"""A `model.zip` with all that belongs to it: its statistics, and the conditions of its run."""

import re
import warnings
from pathlib import Path
from typing import Any, Literal

from evalfleet.importers.sb3 import description
from evalfleet.importers.sb3.archive import GOAL_KEYS, Archive
from evalfleet.importers.zoo.conditions import Conditions, conditions, frame_stack
from evalfleet.importers.zoo.run import Run
from evalfleet.spec.agent import TrainedAgent
from evalfleet.spec.errors import CheckpointError

_CHECKPOINT = re.compile(r"(.*)_(\d+_steps)")  # As `CheckpointCallback` names them.


def read_agent(
    path: Path, vecnormalize: Path | Literal[False] | None, with_wrappers: bool = True
) -> TrainedAgent:
    """Without `with_wrappers`, those of the run are not looked at, since the caller has its own."""
    archive, run = Archive.read(path), Run.around(path)
    file = _statistics_of(archive, run) if vecnormalize is None else vecnormalize or None
    statistics = archive.statistics(file) if file else None
    found = conditions(run, statistics, with_wrappers) if run else Conditions()
    frames, added = run.frame_stack if run else 0, []
    with archive.reading():
        if description.is_first_her(archive.data):
            added.append(["JoinKeys", {"keys": list(GOAL_KEYS)}])
        if statistics and not run:
            frames = statistics.frames_in(description.observations(archive.data))
    if frames and not run:
        _warn(
            f"{path} sees {frames} times the inputs of {file}, so {frames} frames are stacked.", 4
        )
        added.append(list(frame_stack(frames, statistics)))
    options = found.options
    if added:
        options = options | {"wrappers": [*options.get("wrappers", []), *added]}
    policy, weights = archive.convert(statistics and statistics.stacked(frames or 1))
    noted: dict[str, Any] = {"statistics": file and str(file), "env": found.env, "options": options}
    metadata = archive.metadata() | found.metadata | {k: v for k, v in noted.items() if v}
    return TrainedAgent(
        env=found.env, policy=policy, weights=weights, options=options, metadata=metadata
    )


def _statistics_of(archive: Archive, run: Run | None) -> Path | None:
    path, checkpoint = archive.path, _CHECKPOINT.fullmatch(archive.path.stem)
    own = checkpoint and path.with_name(f"{checkpoint[1]}_vecnormalize_{checkpoint[2]}.pkl")
    if own and own.is_file():
        return own
    if run:
        return _statistics_of_run(run, path, is_earlier=bool(checkpoint))
    nearby = [one for one in archive.statistics_nearby() if not _CHECKPOINT.fullmatch(one.stem)]
    if len(nearby) == 1 and nearby[0].is_relative_to(path.parent):
        was_normalized = archive.was_normalized()
        if len([*path.parent.glob("*.zip")]) == 1 and was_normalized is not False:
            return nearby[0]
        if was_normalized:
            _warn(
                f"{path} shares its folder's one file of statistics, {nearby[0]}, with others.", 5
            )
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
        _warn(
            f"{path} has no statistics of its own. It is scored with those of a later step, in "
            f"{file}, as the RL Zoo scores it.",
            stacklevel=6,
        )
    return file


def _warn(text: str, stacklevel: int) -> None:
    warnings.warn(text, RuntimeWarning, stacklevel=stacklevel)
