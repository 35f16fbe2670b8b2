"""The usual preparation of an Atari game's frames, as a job asks for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from evalfleet.spec import checks


@dataclass(frozen=True, kw_only=True)
class Atari:
    """Gymnasium's `AtariPreprocessing`, then `FrameStackObservation`. Rewards stay raw.

    An observation is `(frame_stack, screen_size, screen_size)` grey bytes.

    Args:
        frame_skip: The frames that an action is held for. It replaces the game's own `frameskip`.
        screen_size: The side of the square that frames are resized to.
        frame_stack: How many of the latest frames an observation holds.
        noop_max: An episode starts with up to this many idle frames, drawn from its seed.
        terminal_on_life_loss: Whether an episode ends with the first life.
    """

    frame_skip: int = 4
    screen_size: int = 84
    frame_stack: int = 4
    noop_max: int = 30
    terminal_on_life_loss: bool = False

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """From the form that it has in a file."""
        checks.known_keys("argument of atari", arguments, cls.__annotations__)
        return cls(**arguments)

    def __post_init__(self) -> None:
        checks.set_fields(
            self,
            frame_skip=checks.integer("frame_skip", self.frame_skip, 1, 64),
            screen_size=checks.integer("screen_size", self.screen_size, 1, 256),
            frame_stack=checks.integer("frame_stack", self.frame_stack, 1, 64),
            noop_max=checks.integer("noop_max", self.noop_max, 0, 1000),
            terminal_on_life_loss=checks.flag("terminal_on_life_loss", self.terminal_on_life_loss),
        )
