"""The bookkeeping of turning another program's config into ours."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from evalfleet.evolve.config import sections
from evalfleet.evolve.config.sections import Section
from evalfleet.evolve.config.text import spelt_as_in
from evalfleet.spec import checks
from evalfleet.spec.errors import InvalidJobError

REQUIRED: Any = object()


class Keys:
    """One object of their config. What is never taken from it has no effect."""

    def __init__(self, name: str, value: object) -> None:
        self.name, self.values = name, sections.checked_object(name, value)
        self._taken: set[str] = set()
        self._inner: list[Keys] = []

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def path(self, key: str) -> str:
        return f"{self.name}.{key}" if self.name else key

    def allow(self, known: Collection[str]) -> None:
        sections.checked_object(self.name, self.values, known)

    def take(self, key: str, default: Any = REQUIRED) -> Any:
        if key not in self and default is REQUIRED:
            raise sections.missing(self.path(key))
        self._taken.add(key)
        return self.values.get(key, default)

    def choice(self, key: str, choices: Collection[str], default: Any = REQUIRED) -> str:
        return checks.choice(self.path(key), spelt_as_in(choices, self.take(key, default)), choices)

    def either(self, usual: str, other: str) -> str:
        """Which of two names for one thing it uses."""
        if usual in self and other in self:
            raise InvalidJobError(f"{self.path(usual)}: expected either that or {other}, got both")
        return other if other in self else usual

    def inner(self, key: str, default: Any = REQUIRED) -> "Keys":
        self._inner.append(Keys(self.path(key), self.take(key, default)))
        return self._inner[-1]

    def optional(self, key: str) -> "Keys | None":
        return None if self.take(key, None) is None else self.inner(key)

    def refuse(self, key: str, feature: str) -> None:
        """Raise if the key asks for a feature that we lack. Null, false and zero do not."""
        if self.values.get(key) not in (None, 0):
            raise lacking(self.path(key), feature)

    def untaken(self) -> list[str]:
        """Even these may not be NaN."""
        for key, value in self.values.items():
            if isinstance(value, float) and not math.isfinite(value):
                raise checks.invalid(self.path(key), "a finite number", value)
        own = [self.path(key) for key in self.values if key not in self._taken]
        return own + [path for inner in self._inner for path in inner.untaken()]


@dataclass
class Translation:
    """Our config as it is put together.

    Attributes:
        names: Their key for each of ours, so that an error names what the user wrote.
        notes: Where the run will differ from theirs.
        refusals: Raised once the environment is known to exist, whose absence says more.
        as_first_release: Whether to mean what that release took the config to mean.
    """

    config: Section = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    refusals: list[InvalidJobError] = field(default_factory=list)
    as_first_release: bool = False

    def put(self, path: str, value: Any, theirs: str | None = None) -> None:
        (*outer, key), section = path.split("."), self.config
        for name in outer:
            section = section.setdefault(name, {})
        section[key] = value
        self.names[path] = theirs or path

    def copy(self, path: str, keys: Keys, key: str, default: Any = REQUIRED) -> None:
        self.put(path, keys.take(key, default), keys.path(key))

    def wrap(self, name: str, **arguments: Any) -> None:
        wrappers = self.config.setdefault("options", {}).setdefault("wrappers", [])
        if (wrapper := [name, arguments] if arguments else name) not in wrappers:
            wrappers.append(wrapper)

    def lacks(self, path: str, feature: str) -> None:
        self.refusals.append(lacking(path, feature))


def lacking(path: str, feature: str) -> InvalidJobError:
    return InvalidJobError(f"{path}: {feature} is not supported")
