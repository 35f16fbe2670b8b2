"""A job's network, as a worker describes it to the device."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from evalfleet.actors.sizing import SizedPolicy
from evalfleet.policies.network import Network, Program
from evalfleet.spec.policy import Policy


class Layout(NamedTuple):
    """A `Network`, less what cannot be sent to another process."""

    program: Program
    cells: int
    signals: int
    memory: int
    draws: int

    @classmethod
    def of(cls, network: Network) -> Layout:
        return cls(*(getattr(network, name) for name in cls._fields))


class ModelInfo(NamedTuple):
    """`cells` is the length of a row of the weights that the device is given."""

    cells: int
    warning: str


@dataclass(frozen=True)
class ModelSpec:
    """`layout` is that of a policy that the kernels run too. It follows from the other fields."""

    policy: Policy
    shape: tuple[int, ...]
    pixels: bool
    outputs: int
    constants: bytes
    layout: Layout | None = field(compare=False)

    work: ClassVar[str] = "evalfleet.actors.torch.inference:Inference"
    compile_seconds: ClassVar[float] = 0

    @classmethod
    def of(cls, sized: SizedPolicy) -> ModelSpec:
        seen, layout = sized.interface, Layout.of(sized.network) if sized.network else None
        constants = layout.program.constants.tobytes() if layout else b""
        return cls(sized.policy, seen.shape, seen.pixels, seen.outputs, constants, layout)
