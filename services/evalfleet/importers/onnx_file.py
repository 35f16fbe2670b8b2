"""An ONNX file, as a policy and a row of weights."""

import json
import warnings
from pathlib import Path

from evalfleet.importers.files import check_version, reading
from evalfleet.importers.onnx_export import FORMAT_VERSION, METADATA_KEY
from evalfleet.policies.onnx.policy import require
from evalfleet.spec.agent import TrainedAgent, noted_conditions


def read_onnx(path: Path, output: str | None) -> TrainedAgent:
    with reading(path, "an ONNX model"):
        require("onnx", "to be read")
        import onnx

        from evalfleet.policies.onnx.graph import Graph, action_outputs, split

        model = onnx.load_model_from_string(path.read_bytes())
        metadata = {}
        for entry in model.metadata_props:
            if entry.key == METADATA_KEY:
                about = json.loads(entry.value)
                check_version(about["format_version"], FORMAT_VERSION)
                metadata = dict(about["metadata"])
        names = action_outputs(model)
        policy, row = split(model, output)
        Graph(policy)  # What a worker would refuse is refused now.
    if output is None and len(names) > 1:
        warnings.warn(
            f"{path} has several outputs. {names[0]!r} gives the action, and {names[1:]!r} are not "
            "used. evalfleet.load(path, output=...) chooses one.",
            RuntimeWarning,
            stacklevel=3,
        )
    env, options = noted_conditions(metadata)
    return TrainedAgent(env=env, policy=policy, weights=row, options=options, metadata=metadata)
