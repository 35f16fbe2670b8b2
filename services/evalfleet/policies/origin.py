"""What a checkpoint says of its agent besides the network: its spaces, and how it samples."""

import json
import math
from dataclasses import asdict, dataclass
from typing import Self

from evalfleet.spec import checks
from evalfleet.spec.errors import InvalidJobError

MOST_BYTES = 2**20


@dataclass(frozen=True)
class Part:
    """A space with no parts of its own, or the one under a key of a Dict.

    Attributes:
        kind: The name of Gymnasium's class.
        shape: For a Discrete or a MultiDiscrete, the number of choices of each value.
        low, high: A Box's bounds: one for all values, one for each, or none if they are unknown.
    """

    kind: str
    shape: tuple[int, ...]
    key: str | None = None
    dtype: str = ""
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        checks.set_fields(
            self,
            shape=tuple(map(int, self.shape)),
            low=tuple(map(float, self.low)),
            high=tuple(map(float, self.high)),
        )
        if len(self.low) != len(self.high) or len(self.low) not in (0, 1, self.size):
            raise checks.invalid("a Box's bounds", f"1 or {self.size} of each", len(self.low))

    @property
    def has_choices(self) -> bool:
        return self.kind in ("Discrete", "MultiDiscrete")

    @property
    def size(self) -> int:
        """The inputs that it takes up, with choices one-hot."""
        return sum(self.shape) if self.has_choices else math.prod(self.shape)

    @property
    def has_pixels(self) -> bool:
        return self.kind == "Box" and len(self.shape) == 3 and self.dtype == "uint8"

    def __str__(self) -> str:
        shape = self.shape[0] if self.kind == "Discrete" else list(self.shape)
        return ("" if self.key is None else f"{self.key!r}: ") + f"{self.kind}({shape})"


@dataclass(frozen=True)
class Origin:
    """A policy carries it as `origin_json`.

    Attributes:
        observations: The space that it was trained on, or the parts of a Dict in order.
        exploration_rate: If it is not None, the agent has no distribution to draw from. Asked to
            sample, it takes its best action, or a uniformly random one with this probability.
        state_dependent_noise: Whether it explored with gSDE.
    """

    observations: tuple[Part, ...]
    action: Part
    exploration_rate: float | None = None
    state_dependent_noise: bool = False

    def to_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Self:
        try:
            given = json.loads(text)
            parts = tuple(Part(**one) for one in given.pop("observations"))
            origin = cls(parts, Part(**given.pop("action")), **given)
        except (ArithmeticError, AttributeError, KeyError, RecursionError, TypeError, ValueError):
            raise InvalidJobError("policy.origin_json: expected what a loader wrote") from None
        if origin.exploration_rate is not None:
            checks.number("policy.origin_json's exploration_rate", origin.exploration_rate, 0, 1)
        return origin


def check_origin(text: object) -> None:
    if not isinstance(text, str) or len(text) > MOST_BYTES:
        raise checks.invalid("origin_json", f"text of at most {MOST_BYTES:,} bytes", text)
