"""Large values outside Redis. Redis holds a pointer to each, with its digest."""

import hashlib
import itertools
import json
import logging
import secrets
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple, Self

from evalfleet.spec.errors import ConfigurationError, InvalidJobError
from evalfleet.spec.tenants import job_id_for, tenant_of
from evalfleet.store import keys, metrics
from evalfleet.store.bucket import Bucket, RefusedError, checked_url
from evalfleet.store.connection import Connection

log = logging.getLogger(__name__)

RECORD = keys.PREFIX + "blobs"
OWNERS = keys.PREFIX + "blobs:owners"
# A blob's path is FOLDER/KIND/NAME.PART. Those that differ only in the part are a group.
WEIGHTS, RESULTS = "weights", "results"
GROUP_FIELD = "blobs"
MARKER = "marker"
POINTER_MARK = b"\0blob1 "  # No protobuf message begins with a zero.


def name_in_a_path(job_id: str) -> str:
    """A tenant's name may hold anything, so that part of an id is in hexadecimal."""
    tenant, _, digest = job_id.rpartition(".")
    return f"{tenant_of(job_id).encode().hex()}_{digest}" if tenant else digest


def job_id_from_path(name: str) -> str:
    tenant, _, digest = name.rpartition("_")
    return job_id_for(bytes.fromhex(tenant).decode(errors="replace"), digest) if tenant else digest


class BlobLostError(InvalidJobError):
    """A blob is missing, or is not what was written."""


class Pointer(NamedTuple):
    path: str
    start: int
    stop: int
    sha256: str

    @classmethod
    def to(cls, path: str, start: int, data: bytes | memoryview) -> Self:
        return cls(path, start, start + len(data), hashlib.sha256(data).hexdigest())

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        return cls(*json.loads(packed.removeprefix(POINTER_MARK)))

    def packed(self) -> bytes:
        return POINTER_MARK + json.dumps(self).encode()


class Blobs:
    """Raises ConfigurationError if `url` is not where the service's blobs are.

    A service's blobs have a folder with a random name, which Redis records. Two services can thus
    share a bucket, and a Redis that comes back empty deletes nothing that its backup needs. A
    marker in the folder shows that two processes see the same place, whatever each calls it.
    """

    def __init__(self, connection: Connection, url: str | None) -> None:
        self._redis = connection
        self.url = url
        self._bucket = Bucket(checked_url(url)) if url else None
        self._verified = ""

    @property
    def bucket(self) -> Bucket:
        if self._bucket is None:
            self.check()
            raise ConfigurationError("--blobs: expected the place of the service's blobs, got none")
        return self._bucket

    def join(self, writes: bool) -> None:
        """Find out at the start what would fail later."""
        try:
            if self.url and writes:
                self._mark(self.folder())
            elif not self.check() and self.url:
                log.warning("--blobs has no effect until the schedulers are given it too")
        except RefusedError as error:
            raise ConfigurationError(f"--blobs: {error}") from None

    def check(self) -> str | None:
        """The service's folder, or None if it keeps no blobs."""
        if not (stored := self._redis.command("GET", RECORD)):
            return None
        record = json.loads(stored)
        if (folder := str(record["folder"])) != self._verified:
            if not (self._bucket and self._bucket.exists(f"{folder}/{MARKER}")):
                got = f"{self.url}, which lacks {folder}/{MARKER}" if self.url else "none"
                raise ConfigurationError(
                    f"--blobs: expected {record['url']}, where this service keeps its weights and "
                    f"large results; got {got}"
                )
            self._verified = folder
        return folder

    def folder(self) -> str:
        """Where to write. The first call of a service makes it."""
        while not (folder := self.check()):
            self._mark(folder := f"evalfleet-{keys.FORMAT_VERSION}-{secrets.token_hex(8)}")
            record = json.dumps({"folder": folder, "url": self.url})
            self._redis.script("name_blob_folder", [RECORD], record)
            if self.check() != folder:
                self.bucket.delete([f"{folder}/{MARKER}"])
        return folder

    def write(self, path: str, data: bytes | memoryview) -> None:
        try:
            self.bucket.put(path, data)
        except FileNotFoundError:
            raise RefusedError(f"the bucket of {self.url} does not exist") from None

    def read(self, pointers: Iterable[Pointer]) -> list[bytes]:
        """With one request for each blob. Raises BlobLostError."""
        values = []
        for path, of_path in itertools.groupby(pointers, attrgetter("path")):
            wanted = list(of_path)
            first = wanted[0].start
            try:
                data = self.bucket.get(path, first, wanted[-1].stop)
            except FileNotFoundError:
                self._verified = ""
                self.check()  # All may be missing here, and there for others.
                raise self._lost(path, "missing") from None
            for pointer in wanted:
                values.append(bytes(data[pointer.start - first : pointer.stop - first]))
                if Pointer.to(path, pointer.start, values[-1]) != pointer:
                    raise self._lost(path, "damaged")
        return values

    def delete_all(self) -> None:
        if folder := self.check():
            self.bucket.delete(list(self.bucket.sizes(folder)))

    def _mark(self, folder: str) -> None:
        self.write(f"{folder}/{MARKER}", b"This folder holds the blobs of an evalfleet service.\n")

    def _lost(self, path: str, cause: str) -> BlobLostError:
        metrics.BLOB_ERRORS.labels(cause).inc()
        return BlobLostError(f"the blob {path} at {self.url} is {cause}. Submit or publish again")
