"""A section of a config is the arguments of a constructor, which alone checks their values."""

import contextlib
import inspect
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from evalfleet.spec import checks
from evalfleet.spec.errors import InvalidJobError

Section = dict[str, Any]


def checked_object(name: str, value: object, known: Collection[str] | None = None) -> Section:
    if not isinstance(value, Mapping):
        raise checks.invalid(name or "config", "an object", value)
    if known is not None:
        checks.known_keys(f"{name} key".lstrip(), value, known)
    return dict(value)


def missing(key: str) -> InvalidJobError:
    return InvalidJobError(f"{key}: expected a value, got none")


def typed(
    name: str,
    value: object,
    types: Mapping[str, Callable[..., Any]],
    *,
    default: str | None = None,
    without: Collection[str] = (),
) -> Section:
    """A section whose `type` picks the constructor, with the defaults filled in."""
    section = checked_object(name, value)
    kind = checks.choice(f"{name}.type", section.pop("type", default), types)
    return {"type": kind} | completed(name, section, types[kind], without)


def completed(
    name: str, value: object, constructor: Callable[..., Any], without: Collection[str] = ()
) -> Section:
    """`without` are the arguments that do not come from the section."""
    parameters = inspect.signature(constructor).parameters
    defaults = {key: p.default for key, p in parameters.items() if key not in without}
    section = defaults | checked_object(name, value, defaults)
    for key, given in section.items():
        if given is inspect.Parameter.empty:
            raise missing(f"{name}.{key}")
    return section


def arguments(section: Section) -> Section:
    return {key: value for key, value in section.items() if key != "type"}


@contextlib.contextmanager
def renaming(rename: Callable[[str], str]) -> Iterator[None]:
    """Rename the field that an error opens with."""
    try:
        yield
    except InvalidJobError as error:
        message = re.sub(r"^[\w.]+(?=[:\[])", lambda field: rename(field[0]), str(error))
        raise InvalidJobError(message) from None


def within(name: str, keys: Collection[str]) -> contextlib.AbstractContextManager[None]:
    """Make an error about one of a section's keys give its whole path."""
    return renaming(lambda field: f"{name}.{field}" if field.split(".")[0] in keys else field)


def built(name: str, arguments: Section, constructor: Callable[..., Any]) -> Any:
    with within(name, arguments):
        return constructor(**arguments)
