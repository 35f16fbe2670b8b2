"""A job's network, as a worker describes it to the device."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from evalfleet.engines.device import Arrays, Work
from evalfleet.policies.network import Network, Program
from evalfleet.spec.policy import Policy

if TYPE_CHECKING:
    from evalfleet.engines.torch.processor import Processor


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


class Facts(NamedTuple):
    """`cells` is the length of a row of the weights that the device is given."""

    cells: int
    warning: str


@dataclass(frozen=True)
class Blueprint:
    """`layout` is that of a policy that the kernels run too. It follows from the other fields."""

    policy: Policy
    shape: tuple[int, ...]
    pixels: bool
    outputs: int
    constants: bytes
    layout: Layout | None = field(compare=False)

    def begin(self, processor: Processor, arrays: Arrays) -> Work:
        from evalfleet.engines.torch.inference import Inference

        return Inference(processor, processor.model(self), arrays)
