"""An ONNX model as a policy."""

import hashlib
import importlib.util
from dataclasses import dataclass, field

from evalfleet.policies.interface import OUTPUTS
from evalfleet.policies.origin import check_origin
from evalfleet.spec import checks, limits
from evalfleet.spec.errors import InvalidJobError, how_to_install
from evalfleet.spec.policy import Policy


@dataclass(frozen=True)
class Onnx(Policy):
    """A model whose weights have been taken out. A row holds them, in the order of its tensors.

    `output` and `origin_json` are as an MLP's.
    """

    graph: bytes = field(repr=False)
    output: str = "clip"
    origin_json: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        checks.choice("output", self.output, OUTPUTS)
        check_origin(self.origin_json)
        if not 0 < len(self.graph) <= limits.GRAPH_BYTES:
            expected = f"1 to {limits.GRAPH_BYTES:,} bytes, besides its float32 and float16 weights"
            raise checks.invalid("policy.graph", expected, len(self.graph))

    def learnt_bytes(self) -> bytes:
        return hashlib.sha256(self.graph).digest()


def require(package: str, where: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise InvalidJobError(
            f"an ONNX model needs the 'onnx' extra {where}. {how_to_install('onnx')}"
        )
