"""One loader for every kind of file."""

from pathlib import Path
from typing import Literal

from evalfleet.importers.files import File, as_path
from evalfleet.importers.kinds import Kind, kind_of, wrong_kind
from evalfleet.importers.model_file import load_model
from evalfleet.importers.onnx_file import read_onnx
from evalfleet.importers.sb3.archive import with_suffix
from evalfleet.importers.zoo.agent import read_agent
from evalfleet.importers.zoo.run import settings_folder
from evalfleet.spec import checks
from evalfleet.spec.agent import TrainedAgent, noted_conditions
from evalfleet.spec.errors import CheckpointError

FILES = (
    "a model file from save_model, a Stable-Baselines3 model.zip, an ONNX model, or the folder "
    "of one run"
)
SUFFIXES = ".zip", ".safetensors", ".onnx"
_BEST_OF_EVOLUTION, _MARKER_OF_EVOLUTION = "best.safetensors", "run.json"
_FILES_SUGGESTED = 3


def load(
    path: File, *, vecnormalize: File | Literal[False] | None = None, output: str | None = None
) -> TrainedAgent:
    """Read a trained agent, with the conditions that it was saved with. No code in it is run.

    Args:
        path: A model file, a Stable-Baselines3 `model.zip`, an ONNX model, or a folder with one of
            those. The folder of a run of the RL Zoo stands for its final model, and that of
            `evolve` for its best.
        vecnormalize: For a `model.zip`, the file that `VecNormalize.save` wrote, or False for
            none. By default it is found, if it lies with the model and there is no choice.
        output: For an ONNX model with several outputs, the name of the one that gives the action.

    Raises:
        CheckpointError: A file is missing, damaged or unsafe, or some part of it cannot be
            honoured.
    """
    kind = kind_of(path := model_at(as_path("path", path)))
    for name, value, own in (
        ("vecnormalize", vecnormalize, Kind.ZIP),
        ("output", output, Kind.ONNX),
    ):
        if value not in (None, False) and kind != own:
            raise checks.invalid(name, f"none for {kind}", value)
    match kind:
        case Kind.ONNX:
            policy, weights = read_onnx(path, output)
            return TrainedAgent(policy=policy, weights=weights)
        case Kind.ZIP:
            if vecnormalize is None or vecnormalize is False:
                return read_agent(path, vecnormalize)
            return read_agent(path, as_path("vecnormalize", vecnormalize))
        case Kind.SAFETENSORS:
            policy, weights, metadata = load_model(path)
            env, options = noted_conditions(metadata)
            return TrainedAgent(
                env=env, policy=policy, weights=weights, options=options, metadata=metadata
            )
    raise wrong_kind(path, FILES, kind)


def model_at(path: Path) -> Path:
    """The file that a path stands for. Raises CheckpointError."""
    if not (path := with_suffix(path)).exists():
        raise CheckpointError(f"{path}: expected {FILES}, got no such file")
    if not path.is_dir():
        return path
    models = _models(path, "*")
    if (settings := settings_folder(path)) and settings != path:
        chosen = [one for one in models if one.stem == settings.name]
    else:
        chosen = [one for one in models if one.name == _BEST_OF_EVOLUTION] or models
    if len(chosen) == 1:
        return chosen[0]
    inside = (models or _models(path, "*/*"))[:_FILES_SUGGESTED]
    is_run = settings or (path / _MARKER_OF_EVOLUTION).is_file()
    got = "a run that has not finished" if is_run else f"a folder with {len(models)} models"
    advice = f" Name a file in it, such as {', '.join(map(str, inside))}" if inside else ""
    raise CheckpointError(f"{path}: expected {FILES}, got {got}.{advice}")


def _models(folder: Path, pattern: str) -> list[Path]:
    files = (file for file in folder.glob(pattern) if not file.name.startswith("."))
    return sorted(filter(may_be_model, files))


def may_be_model(file: Path) -> bool:
    """The Zoo uploads its logs to a hub in a zip too."""
    return file.suffix.lower() in SUFFIXES and file.name != "train_eval_metrics.zip"
