"""Deletes the blobs of weights and jobs that Redis no longer has."""

import re
import time
from collections import defaultdict
from collections.abc import Set

from evalfleet.store import keys, metrics
from evalfleet.store.blobs import OWNERS, RESULTS, WEIGHTS, Blobs, job_id_from_path
from evalfleet.store.connection import Connection

INTERVAL = 15.0
SHARE_OF_TIME = 0.05  # Many blobs are swept less often.
UNKNOWN_SECONDS = 24 * 3600
_NAME = "(?:(?:[0-9a-f]{2})+_)?[0-9A-Za-z]+"


class BlobSweeper:
    """It goes by a listing, and so also finds the blobs whose records a failover has lost.

    A blob goes only when two sweeps in a row find it unused. That leaves time for a reader who
    has just fetched its pointer, and for a failover that brings its owner back.

    A blob that this Redis has never been seen to know stays for a day. This may be a primary that
    has been replaced, and the blob its successor's.
    """

    def __init__(self, connection: Connection, blobs: Blobs) -> None:
        self._redis = connection
        self._blobs = blobs
        self._unused: set[str] = set()
        self._unknown_since: dict[str, float] = {}
        self._known: set[str] = set()
        self._due = 0.0

    def sweep_if_due(self) -> None:
        if self._blobs.url and (began := time.monotonic()) >= self._due:
            try:
                self.sweep()
            finally:
                now = time.monotonic()
                self._due = now + max(INTERVAL, (now - began) / SHARE_OF_TIME)

    def sweep(self) -> None:
        bucket, folder = self._blobs.bucket, self._blobs.folder()
        # An owner can outlast its blobs, if a failover undoes its removal. Owners are read first,
        # since each is written after its blobs.
        owned = self._redis.command("HKEYS", OWNERS)
        groups = defaultdict[str, list[str]](list, {group.decode(): [] for group in owned})
        sizes = bucket.sizes(folder)
        for path in sizes:
            if ours := re.fullmatch(rf"({folder}/({WEIGHTS}|{RESULTS})/{_NAME})\.\w+", path):
                groups[ours[1]].append(path)
        unused = {group: paths for group, paths in groups.items() if not self._in_use(group)}
        waiting = self._unknown(unused.keys())
        self._known = groups.keys() - self._unknown_since.keys()
        for group, paths in unused.items():
            if group in waiting:
                continue
            bucket.delete(doomed := [path for path in paths if path in self._unused])
            if doomed == paths:
                self._redis.command("HDEL", OWNERS, group)
            for path in doomed:
                del sizes[path]
        self._unused = {path for paths in unused.values() for path in paths}
        metrics.BLOBS_STORED.set(sum(sizes.values()))

    def _unknown(self, unused: Set[str]) -> set[str]:
        """Those that must wait longer."""
        now, since = time.monotonic(), self._unknown_since
        self._unknown_since = {
            group: since.get(group, now)
            for group in unused - self._known
            if not self._redis.command("HGET", OWNERS, group)
        }
        return {group for group, at in self._unknown_since.items() if now < at + UNKNOWN_SECONDS}

    def _in_use(self, group: str) -> bool:
        _, kind, name = group.split("/")
        names = [keys.job(job_id_from_path(name)) if kind == RESULTS else keys.upload(name)]
        if weights := self._redis.command("HGET", OWNERS, group):
            names.append(weights.decode())
        return bool(self._redis.script("blobs_in_use", names, group))
