"""One loader for every kind of file."""

from pathlib import Path

from evalfleet.importers.files import File, as_path
from evalfleet.importers.kinds import Kind, kind_of, wrong_kind
from evalfleet.importers.model_file import load_model
from evalfleet.importers.onnx_file import read_onnx
from evalfleet.importers.sb3 import read_sb3
from evalfleet.spec import checks
from evalfleet.spec.agent import TrainedAgent
from evalfleet.spec.errors import CheckpointError
from evalfleet.spec.options import EPISODE_OPTIONS

FILES = "a model file from save_model, a Stable-Baselines3 model.zip or an ONNX model"


def load(
    path: File, *, vecnormalize: File | None = None, output: str | None = None
) -> TrainedAgent:
    """Read a model file, a Stable-Baselines3 `model.zip` or an ONNX model. No code in it is run.

    Args:
        vecnormalize: For a `model.zip`, the file that `VecNormalize.save` wrote.
        output: For an ONNX model with several outputs, the name of the one that gives the action.

    Raises:
        CheckpointError: The file is missing, damaged or unsafe, or no policy here can represent it.
    """
    path = as_path("path", path)
    if not path.is_file() and Path(f"{path}.zip").is_file():  # As `model.save(path)` named it.
        path = Path(f"{path}.zip")
    if not path.exists():
        raise CheckpointError(f"{path}: expected {FILES}, got no such file")
    kind = kind_of(path)
    for name, value, own in (
        ("vecnormalize", vecnormalize, Kind.ZIP),
        ("output", output, Kind.ONNX),
    ):
        if value is not None and kind != own:
            raise checks.invalid(name, f"none for {kind}", value)
    match kind:
        case Kind.ONNX:
            policy, weights = read_onnx(path, output)
            return TrainedAgent(policy=policy, weights=weights)
        case Kind.ZIP:
            policy, weights, metadata = read_sb3(path, vecnormalize)
            return TrainedAgent(policy=policy, weights=weights, metadata=metadata)
        case Kind.SAFETENSORS:
            policy, weights, metadata = load_model(path)
            env, noted = metadata.get("env"), metadata.get("options")
            noted = noted if isinstance(noted, dict) else {}
            return TrainedAgent(
                env=env if isinstance(env, str) else None,
                policy=policy,
                weights=weights,
                options={name: noted[name] for name in EPISODE_OPTIONS if name in noted},
                metadata=metadata,
            )
    raise wrong_kind(path, FILES, kind)
