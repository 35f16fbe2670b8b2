"""In a config of NeuroEvolution-CTRNN, each list is a set of choices, and a run draws one."""

import hashlib
import json
import secrets
from typing import Any

from evalfleet.evolve.config.sections import Section

_SEED_KEYS = "random_seed", "random_seed_for_environment"
_LISTS = "hidden_layers", "cppn_hidden_layers"  # For these, only a list of lists is a choice.


class Draw:
    """One config out of those that a file allows.

    Args:
        number: Each gives other choices for the same seed.
        seed: Overrides the config's.

    Attributes:
        choices: What was drawn, by the path of its key.
        new_seed: The seed that was drawn, if the config asks for one with a negative number.
    """

    def __init__(self, document: Section, number: int, seed: int | None) -> None:
        self.choices: dict[str, Any] = {}
        self.new_seed: int | None = None
        key = next((key for key in _SEED_KEYS if key in document), _SEED_KEYS[0])
        given = document.get(key, 0)
        self._name = f"{number}"
        own = self._drawn(key, given)
        if seed is None and type(own) is int and own < 0:
            seed = self.new_seed = secrets.randbelow(2**31)
        own = own if seed is None else seed
        self._name += "" if isinstance(given, list) else f"/{own}"
        self.document: Section = self._drawn("", document | {key: own})

    def notes(self) -> list[str]:
        drawn = ", ".join(f"{path} = {json.dumps(value)}" for path, value in self.choices.items())
        return [f"Drawn from the config's lists: {drawn}."] if drawn else []

    def _drawn(self, path: str, value: Any) -> Any:
        is_list_key = path.endswith(_LISTS)
        if isinstance(value, list) and (not is_list_key or any(type(v) is list for v in value)):
            # By its path, so that neither the order of the keys nor another list changes it.
            digest = hashlib.sha256(f"{self._name}/{path}".encode()).digest()
            options, place = value, int.from_bytes(digest) % max(len(value), 1)
            value = options[place] if options else None
            if len(options) > 1:
                self.choices[path] = f"option {place + 1}" if isinstance(value, dict) else value
        if isinstance(value, dict):
            return {key: self._drawn(f"{path}.{key}".lstrip("."), v) for key, v in value.items()}
        return value
