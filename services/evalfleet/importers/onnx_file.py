"""An ONNX file, as a policy and a row of weights."""

import warnings
from pathlib import Path

from evalfleet.importers.files import reading
from evalfleet.policies.onnx.policy import require
from evalfleet.spec.policy import Policy
from evalfleet.spec.weights import Matrix


def read_onnx(path: Path, output: str | None) -> tuple[Policy, Matrix]:
    with reading(path, "an ONNX model"):
        require("onnx", "to be read")
        import onnx

        from evalfleet.policies.onnx.graph import Graph, action_outputs, split

        model = onnx.load_model_from_string(path.read_bytes())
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
    return policy, row
