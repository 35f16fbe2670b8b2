"""Weights in chunks, so that no value blocks Redis and an evaluator fetches only its rows."""

import secrets
import threading
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from cachetools import LRUCache

from evalfleet.spec.errors import WeightsExpiredError
from evalfleet.spec.tenants import DEFAULT_TENANT
from evalfleet.spec.weights import FLOAT, Matrix, WeightsHasher, WeightsRef
from evalfleet.store import keys
from evalfleet.store.blobs import Blobs, Pointer
from evalfleet.store.chunks import (
    ABANDONED_UPLOAD_MS,
    CHUNK_BYTES,
    CHUNKS_A_CALL,
    BlobUpload,
    Upload,
    numbered,
    pointer_field,
)
from evalfleet.store.connection import Connection
from evalfleet.store.quotas import Quotas
from evalfleet.store.sockets import Command

CACHE_BYTES = 128 * 2**20


class Weights:
    """Each tenant has weights of its own, so that a digest opens no other's."""

    def __init__(self, connection: Connection, blobs: Blobs, quotas: Quotas) -> None:
        self._redis, self._blobs, self._quotas = connection, blobs, quotas
        self.cache_hits = self.cache_misses = 0
        self._lock = threading.Lock()
        self._cache: LRUCache[tuple[str, int], bytes] = LRUCache(CACHE_BYTES // CHUNK_BYTES)

    def upload(
        self,
        shape: tuple[int, int],
        pieces: Iterable[Matrix],
        keep: float,
        tenant: str = DEFAULT_TENANT,
    ) -> WeightsRef:
        """Store flat pieces of a matrix as they come, and keep it for `keep` seconds unused."""
        hasher = WeightsHasher(*shape)
        self._quotas.check_size(tenant, shape[0] * shape[1] * FLOAT.itemsize)
        place = self._redis, self._quotas, tenant
        upload = BlobUpload(*place, self._blobs) if self._blobs.url else Upload(*place)
        with upload:
            for run in _runs_of_whole_chunks(pieces, hasher):
                upload.add(run)
            named = hasher.finish()
            names = keys.with_users(keys.weights(named.digest, tenant))
            upload.name("name_upload", names, *shape, upload.count, round(keep * 1000))
        return named

    def belong_in_blobs(self, matrix: Matrix) -> bool:
        """Whether weights that come with a job should be uploaded. A few are quicker in Redis."""
        return bool(self._blobs.url) and matrix.nbytes > CHUNK_BYTES

    def describe(self, digest: str, tenant: str = DEFAULT_TENANT) -> WeightsRef:
        shape = self._redis.command(
            "HMGET", keys.weights(digest, tenant), "candidates", "num_params"
        )
        if None in shape:
            raise expired(digest)
        return WeightsRef(digest, *map(int, shape))

    def rows(self, weights: WeightsRef, rows: range, tenant: str = DEFAULT_TENANT) -> Matrix:
        """Raises WeightsExpiredError if they are no longer stored."""
        start, stop = rows.start * weights.row_bytes, rows.stop * weights.row_bytes
        needed = range(start // CHUNK_BYTES, -(-stop // CHUNK_BYTES))
        data, filled = np.empty(len(needed) * CHUNK_BYTES, np.uint8).data, 0
        for first in range(0, len(needed), CHUNKS_A_CALL):
            for chunk in self._fetch(weights.digest, tenant, needed[first : first + CHUNKS_A_CALL]):
                data[filled : (filled := filled + len(chunk))] = chunk
        values = np.frombuffer(
            data[:filled], FLOAT, len(rows) * weights.num_params, start % CHUNK_BYTES
        )
        return values.reshape(len(rows), weights.num_params)

    def download(self, weights: WeightsRef, tenant: str = DEFAULT_TENANT) -> Iterator[bytes]:
        """All of the values, in pieces that fit a message."""
        numbers = range(-(-weights.candidates * weights.row_bytes // CHUNK_BYTES))
        for first in range(0, len(numbers), CHUNKS_A_CALL // 2):
            some = numbers[first : first + CHUNKS_A_CALL // 2]
            yield b"".join(self._get(weights.digest, tenant, some))

    def _get(self, digest: str, tenant: str, numbers: Sequence[int]) -> list[bytes]:
        chunks = self._redis.command("HMGET", key := keys.weights(digest, tenant), *numbers)
        if None not in chunks:
            return list(chunks)
        pointers = self._redis.command("HMGET", key, *map(pointer_field, numbers))
        if None in pointers:
            raise expired(digest)
        return self._blobs.read(map(Pointer.unpacked, pointers))

    def _fetch(self, digest: str, tenant: str, numbers: range) -> list[bytes]:
        with self._lock:
            found = {number: self._cache.get((digest, number), b"") for number in numbers}
            missing = [number for number, chunk in found.items() if not chunk]
            self.cache_hits += len(numbers) - len(missing)
            self.cache_misses += len(missing)
        if missing:
            fetched = self._get(digest, tenant, missing)
            with self._lock:
                for number, chunk in zip(missing, fetched, strict=True):
                    found[number] = self._cache[digest, number] = chunk
        return list(found.values())


class Staging:
    """Commands that put weights where a script can rename them. Lua would copy and hash them."""

    def __init__(self, matrix: Matrix | None) -> None:
        self.key = key = keys.upload("none" if matrix is None else secrets.token_hex(16))
        self.count = 0
        self.writes: list[Command] = []
        self.removal: list[Command] = []
        if matrix is not None:
            chunks = numbered(matrix.data)
            self.count = len(chunks) // 2
            self.writes = [
                ("HSET", key, "candidates", len(matrix), "num_params", matrix.shape[1]),
                ("PEXPIRE", key, ABANDONED_UPLOAD_MS),
                ("HSET", key, *chunks),
            ]
            self.removal = [("UNLINK", key)]


def expired(digest: str) -> WeightsExpiredError:
    return WeightsExpiredError(f"weights: none are stored as {digest}. Upload them again.")


def _runs_of_whole_chunks(pieces: Iterable[Matrix], hasher: WeightsHasher) -> Iterator[bytes]:
    rest = b""
    for piece in pieces:
        hasher.add(piece)
        data = rest + piece.tobytes()
        whole = len(data) - len(data) % CHUNK_BYTES
        if whole:
            yield data[:whole]
        rest = data[whole:]
    if rest:
        yield rest
