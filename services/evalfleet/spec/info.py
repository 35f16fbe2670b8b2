"""The values of an environment's `info` that a job gathers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

from evalfleet.spec import checks, limits

Reduction = Literal["last", "sum", "mean", "max", "min"]


@dataclass(frozen=True)
class InfoValue:
    """`reduction` makes one value of an episode's steps that gave `name`.

    With `qualified`, the result calls it `"name:reduction"`, so that a name can have several.
    """

    name: str
    reduction: Reduction = "last"
    qualified: bool = False

    def __post_init__(self) -> None:
        checks.text("info", self.name)
        checks.choice(f"info[{self.name!r}]", self.reduction, get_args(Reduction))

    @property
    def key(self) -> str:
        return f"{self.name}:{self.reduction}" if self.qualified else self.name


def checked(field: str, wanted: object) -> tuple[InfoValue, ...]:
    if isinstance(wanted, Mapping):
        wanted = tuple(one for name, given in wanted.items() for one in _values(name, given))
    if not isinstance(wanted, tuple) or not all(isinstance(one, InfoValue) for one in wanted):
        raise checks.invalid(field, "a dict such as {'is_success': 'last', 'cost': 'sum'}", wanted)
    keys = [one.key for one in wanted]
    if not len({*keys}) == len(keys) <= limits.INFO_VALUES:
        raise checks.invalid(field, f"at most {limits.INFO_VALUES} names, each once", keys)
    return wanted


def _values(name: str, reductions: Any) -> list[InfoValue]:
    if isinstance(reductions, list | tuple) and reductions:
        return [InfoValue(name, reduction, qualified=True) for reduction in reductions]
    return [InfoValue(name, reductions)]
