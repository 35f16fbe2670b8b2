"""Packs an environment that travels as code."""

import json
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from evalfleet.code import packing, registrations
from evalfleet.spec import plain_json
from evalfleet.spec.code import Code
from evalfleet.spec.errors import InvalidJobError
from evalfleet.spec.options import Options

MOST_SEARCHED_BYTES = 2**22


def pack(
    factory: Callable[..., Any], options: Options, env_modules: Collection[str]
) -> tuple[Code, Options]:
    """Arguments that JSON would refuse or change, and ids that it names, travel with the code."""
    if isinstance(kwargs := options.get("env_kwargs"), Mapping):
        others = {k: v for k, v in kwargs.items() if isinstance(k, str) and not _is_plain(v)}
        options = options | {"env_kwargs": {k: v for k, v in kwargs.items() if k not in others}}
        factory = partial(factory, **others) if others else factory
    code = packing.pack("env", [factory], env_modules)
    text = code.data[:MOST_SEARCHED_BYTES] + repr(options.get("env_kwargs")).encode()
    if named := [spec for name, spec in registrations.foreign().items() if name.encode() in text]:
        specs = [registrations.sendable(spec) for spec in named]
        code = packing.pack("env", [partial(registrations.with_specs, specs, factory)], env_modules)
    return code, options


def _is_plain(value: object) -> bool:
    try:
        return repr(json.loads(plain_json.to_json("", {"": value}))[""]) == repr(value)
    except InvalidJobError:
        return False
