"""Large values as numbered chunks in a hash, so that none blocks Redis."""

import contextlib
import functools
import secrets
from collections.abc import Sequence
from typing import Self

from evalfleet.spec.errors import UnavailableError
from evalfleet.spec.tenants import quoted
from evalfleet.store import keys
from evalfleet.store.blobs import GROUP_FIELD, OWNERS, WEIGHTS, Blobs, Pointer
from evalfleet.store.connection import Connection
from evalfleet.store.quotas import Quotas
from evalfleet.store.sockets import Argument

CHUNK_BYTES = 64_000  # With Redis's header this fills an allocation of 64 KiB.
CHUNKS_A_CALL = 64
ABANDONED_UPLOAD_MS = 120_000


class Upload:
    """Chunks under a temporary key until their digest is known. An error removes them."""

    def __init__(self, connection: Connection, quotas: Quotas, tenant: str) -> None:
        self._redis, self._quotas, self._tenant = connection, quotas, tenant
        self._nonce = secrets.token_hex(16)
        self._key = keys.upload(self._nonce)
        self.count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is not None:
            with contextlib.suppress(UnavailableError):
                self._redis.command("UNLINK", self._key)

    def add(self, data: bytes | memoryview) -> None:
        self._set(chunks := numbered(data, self.count))
        self.count += len(chunks) // 2

    def name(self, script: str, names: Sequence[str], *arguments: Argument) -> None:
        words = *arguments, quoted(self._tenant)
        run = functools.partial(self._redis.script, script, [self._key, *names], *words)
        if not self._quotas.within(self._tenant, run):
            raise UnavailableError("Redis lost a part of the upload")

    def _set(self, fields: Sequence[Argument]) -> None:
        self._redis.commands(
            [("HSET", self._key, *fields), ("PEXPIRE", self._key, ABANDONED_UPLOAD_MS)]
        )


class BlobUpload(Upload):
    """The chunks go into blobs. The hash gets a pointer to each, and the name of their group."""

    def __init__(self, connection: Connection, quotas: Quotas, tenant: str, blobs: Blobs) -> None:
        super().__init__(connection, quotas, tenant)
        self._blobs = blobs
        self._group = f"{blobs.folder()}/{WEIGHTS}/{self._nonce}"

    def add(self, data: bytes | memoryview) -> None:
        path, fields = f"{self._group}.{self.count}", list[Argument]((GROUP_FIELD, self._group))
        for start in range(0, len(data), CHUNK_BYTES):
            chunk = memoryview(data)[start : start + CHUNK_BYTES]
            fields += [pointer_field(self.count), Pointer.to(path, start, chunk).packed()]
            self.count += 1
        self._set(fields)  # First, so that no blob is ever without an owner.
        self._blobs.write(path, data)

    def name(self, script: str, names: Sequence[str], *arguments: Argument) -> None:
        self._redis.command("HSET", OWNERS, self._group, names[0])
        super().name(script, names, *arguments)


def pointer_field(number: int) -> str:
    """Not the chunk's own field, where a release without blobs would take it for values."""
    return f"blob:{number}"


def numbered(data: bytes | memoryview, first: int = 0) -> list[Argument]:
    """Chunks, each after its number."""
    view = memoryview(data).cast("B")
    chunks = (view[start : start + CHUNK_BYTES] for start in range(0, len(view), CHUNK_BYTES))
    return [word for pair in enumerate(chunks, first) for word in pair]
