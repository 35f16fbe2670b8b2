"""A policy that is a chain of stages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from evalfleet.policies.ctrnn import CTRNN
from evalfleet.policies.interface import OUTPUTS, Interface
from evalfleet.policies.network import (
    Activation,
    Architecture,
    Kind,
    Network,
    Program,
    check_cells,
)
from evalfleet.policies.stages import (
    Conv,
    Dense,
    Link,
    MaxPool,
    Recurrent,
    Rescale,
    Stage,
    with_outputs,
)
from evalfleet.spec import checks, limits
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.weights import Matrix

# A chain's `sizes` hold these for each stage, and then the stage's own sizes.
KIND, ACTIVATION, FIRST_OUTPUT, AFTER, OUTPUT_COUNT, MEMORY, WEIGHTS, SIZES, CONSTANTS = range(9)
HEADER = 9


@dataclass(frozen=True)
class Chain(Architecture):
    """Stages that feed one another. A row of weights holds their rows, in order.

    Args:
        stages: Each is a `Dense`, `Recurrent`, `Conv`, `MaxPool`, `Rescale` or `CTRNN`. A CTRNN
            that comes last acts as it does alone. Any other has an output for each neuron.
        output: For a Box, `"clip"` clips to its bounds; `"tanh"` squashes and rescales to them.
    """

    stages: Sequence[Dense | Recurrent | Conv | MaxPool | Rescale | CTRNN]
    output: Literal["clip", "tanh"] = "clip"

    def __post_init__(self) -> None:
        stages = self.stages
        if not isinstance(stages, list | tuple) or not 0 < len(stages) <= limits.LAYERS:
            raise checks.invalid("stages", f"a list of 1 to {limits.LAYERS} stages", stages)
        for place, stage in enumerate(stages):
            if not isinstance(stage, Stage | CTRNN):
                expected = "a Dense, Recurrent, Conv, MaxPool, Rescale or CTRNN"
                raise checks.invalid(f"stages[{place}]", expected, stage)
        checks.set_fields(self, stages=tuple(stages))
        if checks.choice("output", self.output, OUTPUTS) != "clip" and self._ends_in_ctrnn:
            raise checks.invalid("output", "none, since a CTRNN has a tanh of its own", self.output)

    def links(self, interface: Interface) -> list[Link]:
        """Each stage, sized for what the one before it gives."""
        links, seen, is_image = list[Link](), interface, True
        for place, stage in enumerate(self.stages):
            try:
                links.append(_link(stage, seen, is_image, place + 1 == len(self.stages)))
            except InvalidJobError as error:
                raise InvalidJobError(f"policy.stages[{place}].{error}") from None
            bound = np.ones(math.prod(links[-1].shape))
            seen = replace(seen, low=-bound, high=bound, shape=links[-1].shape)
            is_image = is_image and isinstance(stage, Rescale)
        if seen.inputs != interface.outputs:
            expected = f"a last stage with the {interface.outputs} outputs that the action needs"
            raise checks.invalid("policy.stages", f"{expected}, such as Dense()", seen.inputs)
        return links

    def network(self, interface: Interface) -> Network:
        links = self.links(interface)
        parts = [link.network for link in links]
        ends = np.cumsum([part.num_params for part in parts])
        if not ends[-1]:
            raise checks.invalid("policy.stages", "at least one with weights", self.stages)

        def unpack(weights: Matrix) -> Matrix:
            rows = np.split(weights, ends[:-1], axis=1)
            each = [
                np.hsplit(p.unpack(row), [p.memory]) for p, row in zip(parts, rows, strict=True)
            ]
            memories, others = zip(*each, strict=True)
            return np.concatenate([*memories, *others], axis=1)

        first_output = sum(part.program.first_output for part in parts)
        memory = sum(part.memory for part in parts)
        own = parts[-1].program.controls
        return Network(
            program=Program(
                kind=int(Kind.CHAIN),
                activation=0,
                first_output=first_output,
                sizes=np.concatenate([[memory], *map(_sizes, links)]).astype(np.int64),
                constants=np.concatenate([part.program.constants for part in parts]),
                controls=own
                if self._ends_in_ctrnn
                else interface.control_table(OUTPUTS[self.output]),
            ),
            num_params=int(ends[-1]),
            cells=check_cells(sum(part.cells for part in parts)),
            signals=check_cells(first_output + interface.outputs),
            memory=memory,
            draws=sum(part.draws for part in parts),
            unpack=unpack,
        )

    @property
    def _ends_in_ctrnn(self) -> bool:
        return isinstance(self.stages[-1], CTRNN)


def _link(stage: Stage | CTRNN, seen: Interface, is_image: bool, is_last: bool) -> Link:
    if isinstance(stage, Stage):
        return stage.link(seen, is_image)
    if is_last:
        return Link(stage.network(seen), (seen.outputs,))
    return Link(stage.network(with_outputs(seen, stage.neurons)), (stage.neurons,), Activation.TANH)


def _sizes(link: Link) -> list[int]:
    network, program = link.network, link.network.program
    return [
        *(program.kind, program.activation, program.first_output),
        *(link.activation, math.prod(link.shape), network.memory, network.cells - network.memory),
        *(len(program.sizes), len(program.constants), *program.sizes),
    ]
