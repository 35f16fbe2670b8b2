"""Finds whose model a name means."""

from typing import NamedTuple

from evalfleet.scheduler.call import Call
from evalfleet.spec.errors import ModelNotFoundError
from evalfleet.spec.models import Reference, no_such_model
from evalfleet.spec.tenants import shared_name, split_owner
from evalfleet.store import Store


class Located(NamedTuple):
    """A model as its `owner` knows it, and the `name` that the caller knows it by."""

    owner: str
    reference: Reference
    name: str


def locate(reference: Reference, call: Call, store: Store) -> Located:
    """A model that is not shared with the caller is answered for as one that does not exist."""
    owner, name = split_owner(reference.name)
    own = Reference(name, reference.version)
    if owner in ("", call.tenant):
        return Located(call.tenant, own, name)
    if not (call.is_operator or store.sharing.may_read(call.tenant, reference.name)):
        call.audit_refusal("the model is not shared with this tenant")
        raise no_such_model(reference)
    try:
        store.models(owner).get(Reference(name, None))
    except ModelNotFoundError:
        raise no_such_model(reference) from None
    return Located(owner, own, shared_name(owner, name))
