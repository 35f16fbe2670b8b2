"""A task's packed outcomes, as Redis holds them: whole if small, or else a pointer to a blob."""

import secrets

from evalfleet.store.blobs import POINTER_MARK, RESULTS, Blobs, Pointer, name_in_a_path
from evalfleet.store.chunks import CHUNK_BYTES


class ResultParts:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs

    def keep(self, job_id: str, packed: bytes) -> bytes:
        """Gives what to store in Redis."""
        if not self._blobs.url or len(packed) <= CHUNK_BYTES:
            return packed
        path = f"{self._blobs.folder()}/{RESULTS}/{name_in_a_path(job_id)}.{secrets.token_hex(8)}"
        self._blobs.write(path, packed)
        return Pointer.to(path, 0, packed).packed()

    def read(self, stored: bytes) -> bytes:
        if not is_pointer(stored):
            return stored
        return self._blobs.read([Pointer.unpacked(stored)])[0]


def is_pointer(stored: bytes) -> bool:
    return stored.startswith(POINTER_MARK)
