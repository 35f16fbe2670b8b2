"""Refuses fields of a later release, which protobuf would pass over in silence."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf.message import Message
from google.protobuf.unknown_fields import UnknownFieldSet

from evalfleet.spec.errors import InvalidJobError


def refuse(message: Message) -> None:
    """Raises InvalidJobError if the message has a field that is not known here, at any depth."""
    for one in with_inner_messages(message):
        if fields := UnknownFieldSet(one):
            raise InvalidJobError(
                f"{one.DESCRIPTOR.name}: field number {fields[0].field_number} is not known to "
                "this release of evalfleet. Upgrade the service, or leave the field out"
            )


def with_inner_messages(message: Message) -> Iterator[Message]:
    found = [message]
    for one in found:
        yield one
        for name, is_repeated in _message_fields(one.DESCRIPTOR):
            if not is_repeated:
                found += [getattr(one, name)] if one.HasField(name) else ()
            elif values := getattr(one, name):
                found += values.values() if isinstance(values, Mapping) else values


@functools.cache
def _message_fields(descriptor: Any) -> list[tuple[str, bool]]:
    """Listing a message's own fields would copy its bytes, which may be many."""
    return [
        (field.name, not field.has_presence)
        for field in descriptor.fields
        if (kind := field.message_type)
        and (not kind.GetOptions().map_entry or kind.fields_by_name["value"].message_type)
    ]
