"""From a file to a JSON object."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from evalfleet.spec import checks
from evalfleet.spec.errors import InvalidJobError


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except InvalidJobError:
        raise
    except OSError as error:
        raise InvalidJobError(f"cannot read it: {error.strerror}") from None
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise InvalidJobError(f"{where}: broken JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise InvalidJobError(f"expected JSON in UTF-8: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise checks.invalid(key, "one value", [value for name, value in pairs if name == key])
    return dict(pairs)
