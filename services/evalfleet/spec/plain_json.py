"""Arguments and metadata travel as JSON, which keeps 4 and 4.0 apart and can carry no code."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from evalfleet.spec import limits
from evalfleet.spec.checks import invalid
from evalfleet.spec.errors import InvalidJobError

# With `exact`, these keys mark what JSON has no form for.
_TUPLE, _ARRAY, _DTYPE = "$tuple", "$array", "$dtype"


def to_json(field: str, values: object, exact: bool = False) -> str:
    """The one JSON text of a dict. Unless it is `exact`, tuples become lists."""
    if not isinstance(values, Mapping):
        raise invalid(field, "a dict", values)
    return _sized(field, json.dumps(_plain(field, values, 1, exact), separators=(",", ":")))


def from_json(text: str) -> dict[str, Any]:
    return dict(json.loads(text, object_hook=_unmarked))


def _unmarked(values: dict[str, Any]) -> Any:
    if values.keys() == {_ARRAY, _DTYPE}:
        return np.array(values[_ARRAY], _numeric(np.dtype(values[_DTYPE])))
    return tuple(values[_TUPLE]) if values.keys() == {_TUPLE} else values


def _numeric(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind not in "biuf":
        raise invalid("an array", "numbers", dtype)
    return dtype


def checked_json(field: str, text: str) -> str:
    _sized(field, text)
    try:
        parsed = json.loads(text or "{}")
    except RecursionError:
        raise _too_deep(field) from None
    except ValueError as error:
        raise InvalidJobError(f"{field}: expected a JSON object, got: {error}") from None
    return to_json(field, parsed)


def _sized(field: str, text: str) -> str:
    if len(text) > limits.ENV_KWARGS_BYTES:
        raise invalid(field, f"at most {limits.ENV_KWARGS_BYTES:,} bytes", len(text))
    return text


def _too_deep(path: str) -> InvalidJobError:
    field, most = path.partition("[")[0], limits.ENV_KWARGS_DEPTH
    return InvalidJobError(f"{field}: expected at most {most} levels of nesting, got more")


def _plain(path: str, value: object, depth: int, exact: bool) -> object:
    if exact and isinstance(value, np.ndarray):
        value = {_ARRAY: value.tolist(), _DTYPE: _numeric(value.dtype).name}
    elif exact and isinstance(value, tuple):
        value = {_TUPLE: list(value)}
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if not isinstance(value, Mapping | list | tuple):
        raise invalid(path, "a number, string, bool, None, list or dict", value)
    if depth > limits.ENV_KWARGS_DEPTH:
        raise _too_deep(path)
    if not isinstance(value, Mapping):
        return [_plain(f"{path}[{i}]", item, depth + 1, exact) for i, item in enumerate(value)]
    for key in value:
        if not isinstance(key, str):
            raise invalid(path, "string keys", key)
    return {
        key: _plain(f"{path}[{key!r:.40}]", item, depth + 1, exact) for key, item in value.items()
    }
