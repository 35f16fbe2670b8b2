"""How a job describes what a policy did in an episode."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

from evalfleet.spec import checks, limits

Source = Literal["observation", "action", "info"]
MOST_VALUES = 2**20  # in one episode's behaviour


@dataclass(frozen=True)
class Behaviour:
    """A series of entries for each episode, by default only its last observation.

    Args:
        source: What an entry is made of: the flat observation, the action, or values of `info`.
        interval: Each entry is the mean over this many steps, or over the steps that are left at
            the episode's end. With None, the only entry is the episode's last value.
        length: The most entries. Later steps are left out.
        names: For `"info"`, the names of its values. They are put end to end.
        indices: The places in an entry to keep. By default all are kept.
    """

    source: Source = "observation"
    _: KW_ONLY
    interval: int | None = None
    length: int = 1
    names: Sequence[str] = ()
    indices: Sequence[int] = ()

    def __post_init__(self) -> None:
        is_info = checks.choice("source", self.source, get_args(Source)) == "info"
        if not isinstance(self.names, list | tuple) or bool(self.names) != is_info:
            raise checks.invalid("names", "a list for the source 'info', and only then", self.names)
        checks.set_fields(
            self,
            length=checks.integer("length", self.length, 1, MOST_VALUES),
            names=tuple(checks.text("names", name) for name in self.names),
            indices=checks.integers("indices", self.indices, 0, limits.STEPS, most=MOST_VALUES),
        )
        if self.interval is not None:
            interval = checks.integer("interval", self.interval, 1, limits.STEPS)
            checks.set_fields(self, interval=interval)
        elif self.length > 1:
            raise checks.invalid("length", "1, since there is no interval", self.length)


def checked(field: str, given: Any) -> Behaviour:
    """A dict of the arguments will do."""
    if isinstance(given, Mapping):
        known = [name for name in Behaviour.__annotations__ if name != "_"]
        checks.known_keys(f"argument of {field}", given, known)
        return Behaviour(**given)
    if not isinstance(given, Behaviour):
        raise checks.invalid(field, "an evalfleet.Behaviour, or a dict of its arguments", given)
    return given
