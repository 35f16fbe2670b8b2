"""A `model.zip`, and the statistics that go with it."""

import json
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any, Literal

from evalfleet.importers import torch_file
from evalfleet.importers.files import File, as_path, reading
from evalfleet.importers.kinds import Kind, check_kind
from evalfleet.importers.sb3.actor import convert
from evalfleet.importers.sb3.vecnormalize import normalized
from evalfleet.spec.errors import CheckpointError
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import Matrix


def load_sb3(
    path: File, vecnormalize: File | Literal[False] | None = None
) -> tuple[Policy, Matrix]:
    """The policy and `(n,)` weights of a Stable-Baselines3 agent. No code in the files is run.

    Args:
        path: What `model.save` wrote, for PPO, A2C, TRPO, DQN, SAC, TQC, TD3, DDPG or ARS.
        vecnormalize: What `VecNormalize.save` wrote. If it is None and such a file lies beside
            the model, there is a warning; False says that leaving it out is meant.

    Raises:
        CheckpointError: A file is damaged or unsafe, or no policy here can represent the agent.
    """
    return read_sb3(path, vecnormalize)[:2]


def read_sb3(
    path: File, vecnormalize: File | Literal[False] | None
) -> tuple[Policy, Matrix, dict[str, Any]]:
    """As `load_sb3`, with the training step as metadata."""
    path = as_path("path", path)
    if not path.is_file() and Path(f"{path}.zip").is_file():  # As `model.save(path)` named it.
        path = Path(f"{path}.zip")
    check_kind(path, expected := "a Stable-Baselines3 model.zip", Kind.ZIP)
    with reading(path, expected):
        with zipfile.ZipFile(path) as archive:
            _check_members(archive.namelist())
            data = json.loads(torch_file.member(archive, "data"))
            tensors = torch_file.read(torch_file.member(archive, "policy.pth"))
        policy, weights, inputs = convert(data, tensors)
    if vecnormalize is None:
        _warn_of_statistics_beside(path)
    elif vecnormalize is not False:
        statistics = as_path("vecnormalize", vecnormalize)
        expected = "what VecNormalize.save writes"
        check_kind(statistics, expected, Kind.PICKLE, Kind.TEXT)  # The oldest pickles are text.
        with reading(statistics, expected):
            policy = normalized(policy, inputs, statistics.read_bytes())
    step = data.get("num_timesteps")
    return policy, weights, {"step": step} if isinstance(step, int) else {}


def _check_members(names: list[str]) -> None:
    if not {"data", "policy.pth"} <= set(names):
        raise CheckpointError(
            f"expected 'data' and 'policy.pth' at the top of the archive, got {names[:3]!r:.300}. "
            "The file is cut short, zipped again, or not what `model.save` writes."
        )


def _warn_of_statistics_beside(path: Path) -> None:
    # The RL Zoo keeps them in a folder that is named after the environment.
    folders = [path.parent, path.with_suffix("")]
    if path.stem == "best_model":
        folders += path.parent.glob("*-v[0-9]*")
    for file in sorted(file for folder in folders for file in folder.glob("*.pkl")):
        if re.search(r"vec.?norm", file.name, re.IGNORECASE):
            warnings.warn(
                f"{file} lies beside the model and is not used. An agent that was trained with "
                "VecNormalize scores wrongly without it: name it as vecnormalize.",
                RuntimeWarning,
                stacklevel=4,
            )
            return
