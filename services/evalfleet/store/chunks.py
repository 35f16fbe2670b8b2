"""Large values as numbered chunks in a hash, so that none blocks Redis."""

import contextlib
import secrets
from collections.abc import Sequence
from typing import Self

from evalfleet.spec.errors import UnavailableError
from evalfleet.store import keys
from evalfleet.store.connection import Connection
from evalfleet.store.sockets import Argument

CHUNK_BYTES = 64_000  # With Redis's header this fills an allocation of 64 KiB.
CHUNKS_A_CALL = 64
ABANDONED_UPLOAD_MS = 120_000


class Upload:
    """Chunks under a temporary key until their digest is known. An error removes them."""

    def __init__(self, connection: Connection) -> None:
        self._redis = connection
        self._key = keys.upload(secrets.token_hex(16))
        self.count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type is not None:
            with contextlib.suppress(UnavailableError):
                self._redis.command("UNLINK", self._key)

    def add(self, data: bytes | memoryview) -> None:
        chunks = numbered(data, self.count)
        self._redis.commands(
            [("HSET", self._key, *chunks), ("PEXPIRE", self._key, ABANDONED_UPLOAD_MS)]
        )
        self.count += len(chunks) // 2

    def name(self, script: str, names: Sequence[str], *arguments: Argument) -> None:
        if not self._redis.script(script, [self._key, *names], *arguments):
            raise UnavailableError("Redis lost a part of the upload")


def numbered(data: bytes | memoryview, first: int = 0) -> list[Argument]:
    """Chunks, each after its number."""
    view = memoryview(data).cast("B")
    chunks = (view[start : start + CHUNK_BYTES] for start in range(0, len(view), CHUNK_BYTES))
    return [word for pair in enumerate(chunks, first) for word in pair]
