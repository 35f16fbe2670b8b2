"""A `model.zip`, and the statistics that go with it."""

import json
import re
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from evalfleet.importers import torch_file
from evalfleet.importers.files import File, as_path, reading
from evalfleet.importers.kinds import Kind, check_kind
from evalfleet.importers.sb3 import description
from evalfleet.importers.sb3.conversion import convert
from evalfleet.importers.sb3.vecnormalize import Statistics, read_statistics
from evalfleet.spec.errors import CheckpointError
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import Matrix

GOAL_KEYS = "observation", "desired_goal"  # What the first HER showed its model.
_EXPECTED = "a Stable-Baselines3 model.zip"
# These note an observation as it was before VecNormalize, and only if there was one.
_ON_POLICY = "a2c", "ars", "ppo", "ppo_lstm", "ppo_mask", "trpo"


class MissingStatistics(RuntimeWarning):
    """An agent seems to need a file of statistics that it has not been given."""


def load_sb3(
    path: File, vecnormalize: File | Literal[False] | None = None
) -> tuple[Policy, Matrix]:
    """The policy and `(n,)` weights of a Stable-Baselines3 agent. No code in the files is run.

    It reads only the files that it is given. `load` also finds what belongs with them.

    Args:
        path: What `model.save` wrote, for any algorithm of Stable-Baselines3 or sb3-contrib.
        vecnormalize: What `VecNormalize.save` wrote. If it is None and the agent seems to need
            such a file, there is a warning; False says that leaving it out is meant.

    Raises:
        CheckpointError: A file is damaged or unsafe, or no policy here can represent the agent.
    """
    archive = Archive.read(with_suffix(as_path("path", path)))
    if vecnormalize is None:
        archive.warn_of_missing_statistics(stacklevel=3)
    given = None if vecnormalize in (None, False) else as_path("vecnormalize", vecnormalize)
    return archive.convert(archive.statistics(given) if given else None)


@dataclass(frozen=True)
class Archive:
    path: Path
    data: description.Data
    tensors: torch_file.Tensors

    @classmethod
    def read(cls, path: Path) -> Self:
        check_kind(path, _EXPECTED, Kind.ZIP)
        with reading(path, _EXPECTED), zipfile.ZipFile(path) as archive:
            _check_members(archive.namelist())
            data = dict(json.loads(torch_file.member(archive, "data")))
            return cls(path, data, torch_file.read(torch_file.member(archive, "policy.pth")))

    def convert(self, statistics: Statistics | None) -> tuple[Policy, Matrix]:
        with self.reading():
            return convert(self.data, self.tensors, statistics)

    def reading(self) -> Any:
        """For whatever looks into `data`, which may be damaged."""
        return reading(self.path, _EXPECTED)

    def statistics(self, file: Path) -> Statistics | None:
        expected = "what VecNormalize.save writes"
        check_kind(file, expected, Kind.PICKLE, Kind.TEXT)  # The oldest pickles are text.
        with self.reading():
            joins_keys = description.is_first_her(self.data)
        with reading(file, expected):
            statistics = read_statistics(file.read_bytes())
            return statistics.joined(GOAL_KEYS) if statistics and joins_keys else statistics

    def metadata(self) -> dict[str, Any]:
        with self.reading():
            found = {"step": self.data.get("num_timesteps"), "seed": self.data.get("seed")}
            numbers = {name: value for name, value in found.items() if isinstance(value, int)}
            return numbers | {"algorithm": description.algorithm(self.data)}

    def was_normalized(self) -> bool | None:
        """Whether training used VecNormalize, if the file tells."""
        tells = self.metadata()["algorithm"] in _ON_POLICY and self.data.get("_last_obs")
        return self.data.get("_last_original_obs") is not None if tells else None

    def statistics_nearby(self) -> list[Path]:
        # The RL Zoo keeps them in a folder that is named after the environment.
        folders = [self.path.parent, self.path.with_suffix("")]
        if self.path.stem == "best_model":
            folders += [*self.path.parent.glob("*-v[0-9]*"), self.path.absolute().parent.parent]
        files = sorted(file for folder in folders for file in folder.glob("*.pkl"))
        return [file for file in files if re.search(r"vec.?norm", file.name, re.IGNORECASE)]

    def warn_of_missing_statistics(self, stacklevel: int) -> None:
        if (was_normalized := self.was_normalized()) is False:
            return
        if nearby := self.statistics_nearby():
            problem = f"{nearby[0]} lies beside the model and is not used"
        elif was_normalized:
            problem = f"{self.path} was trained with VecNormalize, and its statistics are not here"
        else:
            return
        warnings.warn(
            f"{problem}. An agent that was trained on normalised observations scores wrongly "
            "without them: name their file as vecnormalize.",
            MissingStatistics,
            stacklevel=stacklevel,
        )


def with_suffix(path: Path) -> Path:
    """`model.save(path)` adds one."""
    zipped = Path(f"{path}.zip")
    return zipped if not path.is_file() and zipped.is_file() else path


def _check_members(names: list[str]) -> None:
    if not {"data", "policy.pth"} <= set(names):
        raise CheckpointError(
            f"expected 'data' and 'policy.pth' at the top of the archive, got {names[:3]!r:.300}. "
            "The file is cut short, zipped again, or not what `model.save` writes."
        )
