"""The values of an environment's `info` that a job gathers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

from evalfleet.spec import checks, limits

Reduction = Literal["last", "sum", "mean", "max", "min"]


@dataclass(frozen=True)
class InfoValue:
    """`reduction` makes one number of an episode's steps that gave `name`."""

    name: str
    reduction: Reduction = "last"

    def __post_init__(self) -> None:
        checks.text("info", self.name)
        checks.choice(f"info[{self.name!r}]", self.reduction, get_args(Reduction))


def checked(field: str, wanted: object) -> tuple[InfoValue, ...]:
    if isinstance(wanted, Mapping):
        wanted = tuple(InfoValue(name, reduction) for name, reduction in wanted.items())
    if not isinstance(wanted, tuple) or not all(isinstance(one, InfoValue) for one in wanted):
        raise checks.invalid(field, "a dict such as {'is_success': 'last', 'cost': 'sum'}", wanted)
    names = [one.name for one in wanted]
    if not len({*names}) == len(names) <= limits.INFO_VALUES:
        raise checks.invalid(field, f"at most {limits.INFO_VALUES} names, each once", names)
    return wanted
