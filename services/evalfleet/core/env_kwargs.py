"""An environment's arguments travel as JSON, which keeps 4 and 4.0 apart and can carry no code."""

import json
from collections.abc import Mapping

import numpy as np

from evalfleet.core import limits
from evalfleet.core.checks import invalid
from evalfleet.core.errors import InvalidJobError

_TOO_DEEP = f"env_kwargs: expected at most {limits.ENV_KWARGS_DEPTH} levels of nesting, got more"


def to_json(env_kwargs: object) -> str:
    """The one JSON text of these arguments. Tuples become lists."""
    if not isinstance(env_kwargs, Mapping):
        raise invalid("env_kwargs", "a dict", env_kwargs)
    text = json.dumps(_plain("env_kwargs", env_kwargs, depth=1), separators=(",", ":"))
    _check_size(text)
    return text


def checked_json(text: str) -> str:
    _check_size(text)
    try:
        parsed = json.loads(text or "{}")
    except RecursionError:
        raise InvalidJobError(_TOO_DEEP) from None
    except ValueError as error:
        raise InvalidJobError(f"env_kwargs: expected a JSON object, got: {error}") from None
    return to_json(parsed)


def _check_size(text: str) -> None:
    if len(text) > limits.ENV_KWARGS_BYTES:
        raise invalid("env_kwargs", f"at most {limits.ENV_KWARGS_BYTES:,} bytes", len(text))


def _plain(path: str, value: object, depth: int) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if not isinstance(value, Mapping | list | tuple):
        raise invalid(path, "a number, string, bool, None, list or dict", value)
    if depth > limits.ENV_KWARGS_DEPTH:
        raise InvalidJobError(_TOO_DEEP)
    if not isinstance(value, Mapping):
        return [_plain(f"{path}[{i}]", item, depth + 1) for i, item in enumerate(value)]
    for key in value:
        if not isinstance(key, str):
            raise invalid(path, "string keys", key)
    return {key: _plain(f"{path}[{key!r:.40}]", item, depth + 1) for key, item in value.items()}
