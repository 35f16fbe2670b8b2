"""From a file to an object, and from what people type to what they mean."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import json5

from evalfleet.spec import checks
from evalfleet.spec.errors import InvalidJobError

# These hold the user's own names and data, in which case and type matter.
_AS_WRITTEN = (
    *("env", "environment", "env_kwargs", "reset_options", "wrappers", "arguments"),
    *("name", "names", "agents", "pool", "start", "description", "origin_json"),
)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII)


def read_json(path: Path) -> Any:
    """JSON5, which allows comments and trailing commas."""
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
        if not text.strip():
            raise InvalidJobError("expected a config, got an empty file")
        return json5.loads(text, object_pairs_hook=_without_repeats)
    except InvalidJobError:
        raise
    except OSError as error:
        raise InvalidJobError(f"cannot read it: {error.strerror}") from None
    except UnicodeError as error:
        raise InvalidJobError(f"expected JSON in UTF-8: {error}") from None
    except (ValueError, RecursionError) as error:
        where = r"<string>:(\d+) (.*) at column (\d+)", r"line \1, column \3: broken JSON: \2"
        hint = ". A comment begins with //" * ('"#"' in str(error))
        raise InvalidJobError(re.sub(*where, str(error), flags=re.DOTALL) + hint) from None


def tidied(value: Any, spellings: Mapping[str, str]) -> Any:
    """Names lose their spaces and their case, and a number is one however it is written.

    `spellings` gives the keys that have capitals, by their lower case.
    """
    if isinstance(value, Mapping):
        keys = [spellings.get(key := _folded(given), key) for given in value]
        return {
            key: _stripped(item) if key in _AS_WRITTEN else tidied(item, spellings)
            for key, item in _without_repeats(zip(keys, value.values(), strict=True)).items()
        }
    if isinstance(value, list | tuple):
        return [tidied(item, spellings) for item in value]
    if isinstance(value := _folded(value), str):
        if not _NUMBER.fullmatch(value):
            return {"true": True, "false": False}.get(value, value)
        value = int(value) if re.fullmatch(r"[+-]?\d{1,20}", value) else float(value)
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) <= 2**53
    return int(value) if is_whole else value


def spelt_as_in(known: Iterable[str], name: Any) -> Any:
    """The one of `known` that differs from it only in case, or else the name as it is."""
    alike = [one for one in known if one.lower() == _folded(name)]
    return alike[0] if len(alike) == 1 else name


def _folded(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _stripped(value: Any) -> Any:
    if isinstance(value, list):
        return [item.strip() if isinstance(item, str) else item for item in value]
    return value.strip() if isinstance(value, str) else value


def _without_repeats(given: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    pairs = list(given)
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise checks.invalid(key, "one value", [value for name, value in pairs if name == key])
    return dict(pairs)
