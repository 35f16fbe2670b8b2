"""Reads the tenants file. No error quotes a token."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import json5

from evalfleet.spec import checks
from evalfleet.spec.errors import ConfigurationError, InvalidJobError
from evalfleet.spec.tenants import A_NAME, Tenant, is_tenant_name
from evalfleet.wire import endpoint

Role = Literal["reader", "member", "operator", "evaluator"]

MOST = 10**15
LONGEST_HOLDER = 30  # A longer name is likely to be a token, and would then be logged.
_ROLES: dict[str, Role] = {
    "tokens": "member",
    "read_tokens": "reader",
    "operator_tokens": "operator",
}


class Caller(NamedTuple):
    """`who` names the caller's token, and tells nothing of its text."""

    role: Role
    tenant: Tenant
    who: str


@dataclass(frozen=True)
class Tenants:
    """`callers` are by the `fingerprint` of their header."""

    by_name: dict[str, Tenant] = field(default_factory=dict)
    callers: dict[bytes, Caller] = field(default_factory=dict, repr=False)


def fingerprint(header: str | bytes) -> bytes:
    """To look a token up by this takes a time that tells nothing of any other."""
    return hashlib.sha256(str(header).encode(errors="replace")).digest()


def parse(data: bytes, taken: Mapping[bytes, Caller]) -> Tenants:
    """`taken` are the tokens that flags have given. Raises ConfigurationError."""
    tenants = Tenants()
    try:
        for name, settings in _entries("the file", _json(data), str.strip).items():
            if not is_tenant_name(name):
                raise InvalidJobError(f"a tenant: expected {A_NAME}, got {_if_a_word(name)!r}")
            settings = _entries(_if_a_word(name), settings, lambda key: key.strip().lower())
            checks.known_keys(f"key of {name}:", map(_if_a_word, settings), [*_ROLES, *_SETTINGS])
            chosen = {
                key: read(f"{name}.{key}", _unquoted(f"{name}.{key}", settings[key]))
                for key, read in _SETTINGS.items()
                if key in settings
            }
            tenant = tenants.by_name[name] = Tenant(name, **chosen)
            for header, caller in _callers(tenant, settings):
                if other := tenants.callers.get(key := fingerprint(header)) or taken.get(key):
                    owner = other.who if key in taken else f"{other.tenant.name}.{other.who}"
                    raise InvalidJobError(
                        f"{name}.{caller.who}: expected a token of its own, got that of {owner}"
                    )
                tenants.callers[key] = caller
    except InvalidJobError as error:
        raise ConfigurationError(str(error)) from None
    if not tenants.by_name:
        raise ConfigurationError("expected at least one tenant, got none")
    return tenants


def _json(data: bytes) -> Any:
    """JSON5, which allows comments and trailing commas. An object is a tuple of pairs."""
    try:
        return json5.loads(data.decode(json.detect_encoding(data)), object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        found = re.search(r":(\d+) .* at column (\d+)", str(error), re.DOTALL)
        got = f"a mistake at line {found[1]}, column {found[2]}" if found else "something else"
        raise InvalidJobError(f"expected JSON, got {got if data.strip() else 'nothing'}") from None


def _entries(where: str, value: object, tidy: Callable[[str], str]) -> dict[str, Any]:
    if not isinstance(value, tuple):
        raise InvalidJobError(f"{where}: expected an object, got {_kind(value)}")
    entries: dict[str, Any] = {}
    for key, item in value:
        if tidy(key) in entries:
            raise InvalidJobError(f"{where}: expected each key once, got {_if_a_word(key)!r} twice")
        entries[tidy(key)] = item
    return entries


def _callers(tenant: Tenant, settings: dict[str, Any]) -> Iterator[tuple[str, Caller]]:
    for key, role in _ROLES.items():
        where, tokens = f"{tenant.name}.{key}", settings.get(key, [])
        if isinstance(tokens, list):
            named = {f"{key}[{place}]": token for place, token in enumerate(tokens)}
        elif isinstance(tokens, tuple):
            named = _entries(where, tokens, str.strip)
        else:
            expected = "a list of tokens, or an object that has each by its holder's name"
            raise InvalidJobError(f"{where}: expected {expected}, got {_kind(tokens)}")
        for who, token in named.items():
            if not (0 < len(who) <= LONGEST_HOLDER and who.isprintable()):
                expected = (
                    f"holders' names of up to {LONGEST_HOLDER} characters, each before its token"
                )
                raise InvalidJobError(f"{where}: expected {expected}, got one of {len(who)}")
            shown = who if isinstance(tokens, list) else _if_a_word(who)
            yield endpoint.bearer(f"{tenant.name}.{shown}", token), Caller(role, tenant, who)


def _unquoted(where: str, value: object) -> object:
    """A number is one however it is written. Other text may be a token in the wrong place."""
    if isinstance(value, str):
        text = value.strip().lower()
        if re.fullmatch(r"[+-]?\d{1,16}(\.\d*)?|true|false", text):
            value = text == "true" if text.isalpha() else float(text)
        elif re.fullmatch(checks.SIZE, value.strip()):
            return value.strip()
    if isinstance(value, str | list | tuple):
        raise InvalidJobError(f"{where}: expected {_expected(where)}, got {_kind(value)}")
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _expected(where: str) -> str:
    others = {"allow_code": "true or false", "max_stored_bytes": "a size such as 500MB or 2GiB"}
    return others.get(where.rpartition(".")[2], "a number")


def _if_a_word(key: str) -> str:
    """A key may be a token in the wrong place."""
    return key if re.fullmatch(r"[A-Za-z_ ]{1,24}", key) else "(not shown)"


def _kind(value: object) -> str:
    kinds = {str: "text", list: "a list", tuple: "an object", type(None): "null", bool: "a flag"}
    return kinds.get(type(value), "a number")


def _count(where: str, value: object) -> int:
    return checks.integer(where, value, 0, MOST)


_SETTINGS: dict[str, Callable[[str, Any], Any]] = {
    "weight": lambda where, value: checks.number(where, value, 0.001, 1e6),
    "allow_code": checks.flag,
    "max_stored_bytes": lambda where, value: _count(where, checks.size(where, value)),
    "max_queued_jobs": _count,
    "max_queued_episodes": _count,
    "max_history": _count,
}
