"""Which tenants may read another's models."""

import json
from collections.abc import Collection

from evalfleet.spec.models import Reference, no_such_model
from evalfleet.spec.tenants import EVERY_TENANT, shared_name
from evalfleet.store import keys
from evalfleet.store.connection import Connection


class Sharing:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    def share(self, owner: str, name: str, readers: Collection[str]) -> None:
        """They replace the model's readers. Raises ModelNotFoundError."""
        names = [keys.of(owner, keys.versions(name)), keys.SHARED_MODELS]
        listed = json.dumps(sorted(readers))
        if not self._redis.script("share", names, shared_name(owner, name), listed):
            raise no_such_model(Reference(name, None))

    def readers(self) -> dict[str, list[str]]:
        """Of each shared model, by the name that they know it by."""
        pairs = self._redis.command("HGETALL", keys.SHARED_MODELS)
        return {k.decode(): json.loads(v) for k, v in zip(pairs[::2], pairs[1::2], strict=True)}

    def may_read(self, tenant: str, name: str) -> bool:
        listed = self._redis.command("HGET", keys.SHARED_MODELS, name)
        return is_among(tenant, json.loads(listed or "[]"))


def is_among(tenant: str, readers: Collection[str]) -> bool:
    return tenant in readers or EVERY_TENANT in readers
