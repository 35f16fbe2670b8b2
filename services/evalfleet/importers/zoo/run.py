"""Finds a run's settings, and reads those that shape an episode."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from evalfleet.importers.files import reading
from evalfleet.importers.zoo.settings import read_settings
from evalfleet.spec import checks
from evalfleet.spec.errors import CheckpointError

CONFIG, ARGUMENTS = "config.yml", "args.yml"
_STATISTICS = "vecnormalize.pkl", "vec_normalize.pkl"
_RAW_OBSERVATIONS = re.compile(r"""norm_obs['"]?\s*[:=]\s*False""")


@dataclass(frozen=True)
class Run:
    """`folder` holds the settings: `ENV/` beside the models, or their own if it came from a hub.

    Attributes:
        env: The id that it was trained on, which may be retired.
        frame_stack: 0 for none.
        normalizes: Whether it normalised observations.
    """

    folder: Path
    config: dict[str, Any]
    arguments: dict[str, Any]
    env: str
    frame_stack: int
    normalizes: bool

    @classmethod
    def around(cls, model: Path) -> Self | None:
        """The run that saved this model, if the Zoo did. Raises CheckpointError."""
        if not (folder := settings_folder(model.parent, model.stem)):
            return None
        config = read_settings(folder / CONFIG)
        arguments = read_settings(folder / ARGUMENTS) if (folder / ARGUMENTS).exists() else {}
        with reading(folder, "a run of the RL Zoo"):
            env = checks.text("env", arguments.get("env") or folder.name.replace("ALE-", "ALE/"))
            frames = checks.integer("frame_stack", config.get("frame_stack") or 0, 0, 1024)
        normalize = config.get("normalize")
        normalizes = bool(normalize) and not _RAW_OBSERVATIONS.search(str(normalize))
        return cls(folder, config, arguments, env, frames, normalizes)

    def statistics_file(self) -> Path | None:
        return next(filter(Path.is_file, (self.folder / name for name in _STATISTICS)), None)


def settings_folder(folder: Path, model_name: str = "") -> Path | None:
    """Of the run whose models lie in `folder`."""
    if (folder / CONFIG).is_file() and (folder / ARGUMENTS).is_file():
        return folder
    found = sorted(file.parent for file in folder.glob(f"*-v[0-9]*/{CONFIG}"))
    if folder / model_name in found:
        return folder / model_name
    # Another model that merely lies here is not this run's.
    if model_name and not re.fullmatch(r"best_model|rl_model_\d+_steps", model_name):
        return None
    if len(found) > 1:
        names = ", ".join(one.name for one in found)
        raise CheckpointError(f"{folder}: expected the settings of one run, got those of {names}")
    return found[0] if found else None
