"""An environment's spaces as a policy sees them: a flat input, and a list of controls."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalfleet.policies.origin import Part
from evalfleet.spec.errors import InvalidJobError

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
    """One number of the action. A real one has the rule CLIP until its policy chooses.

    Attributes:
        limit: A real's output is first clamped to plus and minus this.
        spread: 0 for a greedy action. Otherwise it is sampled, a real with this deviation.
        log_std_at: If not 0, the output that gives the deviation's logarithm instead.
        epsilon: The probability that the whole action is uniformly random.
    """

    rule: Rule
    outputs: int
    low: float
    high: float
    limit: float = math.inf
    spread: float = 0.0
    log_std_at: int = 0
    epsilon: float = 0.0

    @property
    def is_bounded(self) -> bool:
        return -LARGEST < self.low <= self.high < LARGEST


# Columns of a table of controls.
LIMIT, SPREAD, LOG_STD_AT, EPSILON = range(4, 8)


@dataclass(frozen=True)
class Interface:
    """The inputs and the controls.

    Attributes:
        low: With `high`, bounds each input. Both are infinite where it is no bounded real.
        shape: That of a Box observation. Any other is flat.
        pixels: Whether an observation is a Box of bytes.
        extra_outputs: Those that follow the controls' own.
        refusal: Why the spaces have no flat form, if they have none. The rest is then empty.
        lacks_spread: Whether the job samples Box actions, and the policy is no `Gaussian`.
        observations, action: The spaces, as a checkpoint's are held against them.
    """

    low: NDArray[np.float64]
    high: NDArray[np.float64]
    controls: tuple[Control, ...]
    shape: tuple[int, ...] = ()
    pixels: bool = False
    extra_outputs: int = 0
    refusal: str = ""
    lacks_spread: bool = False
    observations: tuple[Part, ...] = ()
    action: Part | None = None

    def check_flat(self) -> None:
        if self.refusal:
            raise InvalidJobError(self.refusal)

    @property
    def inputs(self) -> int:
        return len(self.low)

    @property
    def outputs(self) -> int:
        return sum(control.outputs for control in self.controls) + self.extra_outputs

    def scales_and_shifts(self, target: float) -> list[float]:
        """A pair for each input, which maps a bounded one onto plus and minus `target`."""
        pairs = []
        for low, high in zip(self.low, self.high, strict=True):
            if -LARGEST < low < high < LARGEST:
                scale = 2 * target / (high - low)
                pairs += [scale, -scale * (high + low) / 2]
            else:
                pairs += [1.0, 0.0]
        return pairs

    def control_table(self, for_reals: Rule, limit: float | None = None) -> NDArray[np.float64]:
        """The controls as rows, for the kernels."""
        table = np.array(self.controls, dtype=np.float64)
        for position, control in enumerate(self.controls):
            rule, low, high = control.rule, control.low, control.high
            if rule == Rule.CLIP:
                table[position] = control._replace(rule=for_reals, limit=limit or math.inf)
                if for_reals == Rule.SQUASH and not control.is_bounded:
                    raise InvalidJobError(
                        f"policy.output: 'tanh' expected bounded actions, got [{low}, {high}] "
                        f"for action {position}. Use output='clip'."
                    )
        return table


class Agent(NamedTuple):
    """One who acts in an environment, with its places in an observation and in an action."""

    name: str
    interface: Interface
    inputs: slice
    controls: slice
