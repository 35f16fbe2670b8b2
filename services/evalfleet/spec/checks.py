"""Checks of single values. Each error names the field, what was expected and what came."""

import difflib
import math
import re
import reprlib
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalfleet.spec.errors import InvalidJobError

SIZE = r"(\d{1,20}(?:\.\d+)?) ?(?:([KMGT])(i?)B?)?"

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80


def invalid(field: str, expected: str, got: object) -> InvalidJobError:
    return InvalidJobError(f"{field}: expected {expected}, got {_brief.repr(got)}")


def integer(field: str, value: object, low: int, high: int) -> int:
    if type(value) is int and low <= value <= high:  # Far sooner known than Integral.
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise invalid(field, f"an integer from {low:,} to {high:,}", value)
    return int(value)


def integers(field: str, values: object, low: int, high: int, *, most: int) -> tuple[int, ...]:
    if isinstance(values, np.ndarray) and values.size <= most:
        values = values.tolist()
    if not isinstance(values, Collection) or isinstance(values, str | bytes | Mapping | set):
        raise invalid(field, "a list of integers", values)
    if len(values) > most:
        raise invalid(field, f"at most {most:,} values", len(values))
    if {*map(type, values)} == {int} and low <= min(values) and max(values) <= high:
        return tuple(values)
    return tuple(integer(f"{field}[{i}]", value, low, high) for i, value in enumerate(values))


def integer_array(
    field: str, values: object, low: int, high: int, *, most: int
) -> NDArray[np.int64]:
    """`integers` as a new array. An array that passes is never looked at value by value."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iu" and values.ndim == 1:
        fits = not len(values) or low <= int(values.min()) <= int(values.max()) <= high
        if fits and len(values) <= most:
            return values.astype(np.int64)
    return np.array(integers(field, values, low, high, most=most), np.int64)


def number(field: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """A real number within the bounds, which it may equal. NaN is within none."""
    try:
        if isinstance(value, Real) and not isinstance(value, bool) and low <= float(value) <= high:
            return float(value)
    except OverflowError:
        pass
    bounds = "" if (low, high) == (-math.inf, math.inf) else f" from {low:g} to {high:g}"
    raise invalid(field, f"a number{bounds}", value)


def positive(field: str, value: object, high: float) -> float:
    try:
        return number(field, value, math.ulp(0), high)
    except InvalidJobError:
        raise invalid(field, f"a number above 0 and up to {high:g}", value) from None


def size(field: str, value: Any) -> Any:
    """Text such as 500MB or 2GiB, as bytes. Anything else stays as it is."""
    if not isinstance(value, str):
        return value
    if not (found := re.fullmatch(SIZE, value)):
        raise invalid(field, "a size such as 500MB or 2GiB", value)
    return int(float(found[1]) * (1024 if found[3] else 1000) ** " KMGT".index(found[2] or " "))


def flag(field: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise invalid(field, "True or False", value)
    return bool(value)


def choice(field: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise invalid(field, "one of " + ", ".join(map(repr, choices)), value)
    return value


def name(field: str, value: object) -> str:
    """A name that is safe in a Redis key, a metric label and a Kubernetes object's name."""
    if not isinstance(value, str) or not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,39}", value):
        raise invalid(field, "up to 40 lower-case letters, digits and hyphens", value)
    return value


def text(field: str, value: object) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= 200 or not value.isprintable():
        raise invalid(field, "1 to 200 printable characters", value)
    return value


def module_names(field: str, names: object) -> tuple[str, ...]:
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise invalid(field, "a list of module names", names)
    return tuple(names)


def known_keys(kind: str, keys: Iterable[object], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            nearest = difflib.get_close_matches(str(key), known, n=1)
            hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Known: {', '.join(known)}."
            raise InvalidJobError(f"unknown {kind} {_brief.repr(key)}. {hint}")


def set_fields(frozen: object, **values: object) -> None:
    """Replace the fields of a frozen dataclass with their checked forms."""
    for field, value in values.items():
        object.__setattr__(frozen, field, value)
