"""What a job says of its environment, besides the id: wrappers, and sweeps over arguments."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

from evalfleet.spec import checks, limits, plain_json
from evalfleet.spec.atari import Atari
from evalfleet.spec.code import Code

Wrappers = Sequence[str | tuple[str, Mapping[str, Any]]]
Per = Literal["episode", "candidate"]


@dataclass(frozen=True)
class EnvWrapper:
    name: str
    arguments_json: str = "{}"

    def __post_init__(self) -> None:
        field = f"wrappers[{checks.text('wrappers', self.name)!r}]"
        checks.set_fields(self, arguments_json=plain_json.checked_json(field, self.arguments_json))

    def plain(self) -> str | list[Any]:
        """As the option gives it."""
        arguments = json.loads(self.arguments_json)
        return [self.name, arguments] if arguments else self.name


class Recipe(NamedTuple):
    """All that decides how an instance is built and reset."""

    env: str
    env_kwargs_json: str = "{}"
    atari: Atari | None = None
    env_factory: Code | None = None
    wrappers: tuple[EnvWrapper, ...] = ()
    reset_options_json: str = ""


@dataclass(frozen=True)
class Sweep:
    """The arguments of the environment for each episode, or for each candidate."""

    per: Per = "episode"
    env_kwargs_json: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        checks.choice("sweep.per", self.per, get_args(Per))
        if not 0 < (size := sum(map(len, self.env_kwargs_json))) <= limits.SWEEP_BYTES:
            expected = f"at least one dict, and at most {limits.SWEEP_BYTES:,} bytes of them"
            raise checks.invalid("env_kwargs", expected, size)
        checked = (plain_json.checked_json("env_kwargs", text) for text in self.env_kwargs_json)
        checks.set_fields(self, env_kwargs_json=tuple(checked))

    def __len__(self) -> int:
        return len(self.env_kwargs_json)

    @cached_property
    def one_for_each_set_of_names(self) -> list[str]:
        firsts: dict[frozenset[str], str] = {}
        for text in self.env_kwargs_json:
            firsts.setdefault(frozenset(json.loads(text)), text)
        return [*firsts.values()]


class PerEpisode(Sweep):
    """As `env_kwargs`: a dict for each episode, which every candidate meets in that order.

    Their number is the job's `episodes`.
    """

    def __init__(self, env_kwargs: Iterable[Mapping[str, Any]]) -> None:
        super().__init__("episode", _each_as_json(env_kwargs))


class PerCandidate(Sweep):
    """As `env_kwargs`: a dict for each candidate, for all of its episodes."""

    def __init__(self, env_kwargs: Iterable[Mapping[str, Any]]) -> None:
        super().__init__("candidate", _each_as_json(env_kwargs))


def checked_wrappers(field: str, given: object) -> tuple[EnvWrapper, ...]:
    if not isinstance(given, list | tuple) or len(given) > limits.WRAPPERS:
        raise checks.invalid(field, f"a list of at most {limits.WRAPPERS} wrappers", given)
    return tuple(_wrapper(f"{field}[{place}]", one) for place, one in enumerate(given))


def _wrapper(field: str, given: object) -> EnvWrapper:
    match given:
        case EnvWrapper():
            return given
        case str():
            return EnvWrapper(given)
        case [str(name), arguments]:
            return EnvWrapper(name, plain_json.to_json(f"{field}[1]", arguments, exact=True))
    expected = (
        "a name, or a name and a dict of arguments (a wrapper of your own belongs in a function "
        "that builds the environment)"
    )
    raise checks.invalid(field, expected, given)


def _each_as_json(given: object) -> tuple[str, ...]:
    if not isinstance(given, Iterable) or isinstance(given, str | Mapping):
        raise checks.invalid("env_kwargs", "a list of dicts", given)
    return tuple(
        plain_json.to_json(f"env_kwargs[{k}]", one, exact=True) for k, one in enumerate(given)
    )
