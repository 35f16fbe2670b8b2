"""An environment's spaces as a policy sees them: a flat input, and a list of controls."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalfleet.core.errors import InvalidJobError

# Some environments write the largest float32 to mean "no bound".
LARGEST = float(np.finfo(np.float32).max)


class Rule(IntEnum):
    """How outputs become one number of the action."""

    CLIP = 0  # to the bounds
    SQUASH = 1  # tanh, rescaled to the bounds
    TANH = 2  # tanh, as it is
    ARGMAX = 3  # of several outputs, plus the low bound
    SIGN = 4  # 1 for a positive output, else 0


OUTPUTS = {"clip": Rule.CLIP, "tanh": Rule.SQUASH}


class Control(NamedTuple):
    """One number of the action. A real one has the rule CLIP until its policy chooses."""

    rule: Rule
    outputs: int
    low: float
    high: float


@dataclass(frozen=True)
class Interface:
    """The inputs and the controls.

    Attributes:
        low: With `high`, bounds each input. Both are infinite where it is no bounded real.
        shape: That of a Box observation. Any other is flat.
        pixels: Whether an observation is a Box of bytes.
    """

    low: NDArray[np.float64]
    high: NDArray[np.float64]
    controls: tuple[Control, ...]
    shape: tuple[int, ...] = ()
    pixels: bool = False

    @property
    def inputs(self) -> int:
        return len(self.low)

    @property
    def outputs(self) -> int:
        return sum(control.outputs for control in self.controls)

    def control_table(self, for_reals: Rule) -> NDArray[np.float64]:
        """The controls as rows, for the kernels."""
        table = np.array(self.controls, dtype=np.float64)
        for position, (rule, _, low, high) in enumerate(self.controls):
            if rule == Rule.CLIP:
                table[position, 0] = for_reals
                if for_reals == Rule.SQUASH and not -LARGEST < low <= high < LARGEST:
                    raise InvalidJobError(
                        f"policy.output: 'tanh' expected bounded actions, got [{low}, {high}] "
                        f"for action {position}. Use output='clip'."
                    )
        return table
