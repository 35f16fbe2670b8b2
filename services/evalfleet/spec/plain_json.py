"""Arguments and metadata travel as JSON, which keeps 4 and 4.0 apart and can carry no code."""

import json
from collections.abc import Mapping

import numpy as np

from evalfleet.spec import limits
from evalfleet.spec.checks import invalid
from evalfleet.spec.errors import InvalidJobError


def to_json(field: str, values: object) -> str:
    """The one JSON text of a dict. Tuples become lists."""
    if not isinstance(values, Mapping):
        raise invalid(field, "a dict", values)
    return _sized(field, json.dumps(_plain(field, values, depth=1), separators=(",", ":")))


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


def _plain(path: str, value: object, depth: int) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if not isinstance(value, Mapping | list | tuple):
        raise invalid(path, "a number, string, bool, None, list or dict", value)
    if depth > limits.ENV_KWARGS_DEPTH:
        raise _too_deep(path)
    if not isinstance(value, Mapping):
        return [_plain(f"{path}[{i}]", item, depth + 1) for i, item in enumerate(value)]
    for key in value:
        if not isinstance(key, str):
            raise invalid(path, "string keys", key)
    return {key: _plain(f"{path}[{key!r:.40}]", item, depth + 1) for key, item in value.items()}
