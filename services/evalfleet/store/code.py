"""Jobs' code, stored once by its digest. To the store it is only bytes."""

import hashlib
import threading
from collections.abc import Iterable

from cachetools import LRUCache

from evalfleet.spec import checks, limits
from evalfleet.spec.errors import CodeExpiredError
from evalfleet.spec.tenants import DEFAULT_TENANT
from evalfleet.store import keys
from evalfleet.store.chunks import CHUNK_BYTES, CHUNKS_A_CALL, Upload
from evalfleet.store.connection import Connection
from evalfleet.store.quotas import Quotas


class CodeStore:
    def __init__(self, connection: Connection, quotas: Quotas) -> None:
        self._redis, self._quotas = connection, quotas
        self._lock = threading.Lock()
        # With the largest code there can be, so that no job's tasks each fetch it again.
        self._cache: LRUCache[str, bytes] = LRUCache(limits.CODE_BYTES, _cost)

    def upload(self, pieces: Iterable[bytes], tenant: str = DEFAULT_TENANT) -> str:
        """Gives its digest."""
        content, size = hashlib.sha256(), 0
        with Upload(self._redis, self._quotas, tenant) as upload:
            for piece in filter(None, pieces):
                checks.integer("code (its bytes)", size := size + len(piece), 1, limits.CODE_BYTES)
                self._quotas.check_size(tenant, size)
                content.update(piece)
                upload.add(piece)
            checks.integer("code (its bytes)", size, 1, limits.CODE_BYTES)
            digest = content.hexdigest()
            upload.name("name_code", keys.with_users(keys.code(digest, tenant)), upload.count, size)
        return digest

    def read(self, digest: str, tenant: str = DEFAULT_TENANT) -> bytes:
        """Raises CodeExpiredError if it is no longer stored."""
        with self._lock:
            if cached := self._cache.get(digest):
                return cached
        key, chunks = keys.code(digest, tenant), list[bytes]()
        numbers = range(self._redis.command("HLEN", key))
        for first in range(0, len(numbers), CHUNKS_A_CALL):
            chunks += self._redis.command("HMGET", key, *numbers[first : first + CHUNKS_A_CALL])
        if hashlib.sha256(data := b"".join(filter(None, chunks))).hexdigest() != digest:
            raise expired([digest])
        with self._lock:
            self._cache[digest] = data
        return data


def expired(digests: Iterable[str]) -> CodeExpiredError:
    return CodeExpiredError(f"{CodeExpiredError.OPENING} as {', '.join(digests)}. Upload it")


def _cost(data: bytes) -> int:
    """Small code counts for more than its size, so that the cache is seldom large."""
    return min(max(8 * len(data), CHUNK_BYTES), limits.CODE_BYTES)
