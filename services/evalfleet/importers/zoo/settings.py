"""Reads the Zoo's YAML files as data. The Python objects that they name are never made."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from evalfleet.importers.files import reading
from evalfleet.spec import checks


@dataclass(frozen=True)
class PythonObject:
    """Stands for one. It is an error only in a setting that shapes an episode."""

    tag: str


def read_settings(file: Path) -> dict[str, Any]:
    with reading(file, "settings in YAML"):
        settings = yaml.load(file.read_bytes(), _Loader)
        if not isinstance(settings, dict):
            raise checks.invalid("the file", "settings by name", settings)
        return settings


class _Loader(yaml.SafeLoader):
    pass


def _as_data(loader: _Loader, tag: str, node: Any) -> Any:
    if tag == "tuple":
        return loader.construct_sequence(node, deep=True)
    if tag == "object/apply:collections.OrderedDict":
        return dict(*loader.construct_sequence(node, deep=True))
    return tag.removeprefix("name:") if tag.startswith("name:") else PythonObject(tag)


_Loader.add_multi_constructor("tag:yaml.org,2002:python/", _as_data)
