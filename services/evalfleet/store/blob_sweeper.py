"""Deletes the blobs of weights and jobs that Redis no longer has."""

import re
import time
from collections import defaultdict

from evalfleet.store import keys, metrics
from evalfleet.store.blobs import OWNERS, RESULTS, WEIGHTS, Blobs
from evalfleet.store.connection import Connection

INTERVAL = 15.0
SHARE_OF_TIME = 0.05  # Many blobs are swept less often.


class BlobSweeper:
    """It goes by a listing, and so also finds the blobs whose records a failover has lost.

    A blob goes only when two sweeps in a row find it unused. That leaves time for a reader who
    has just fetched its pointer, and for a failover that brings its owner back.
    """

    def __init__(self, connection: Connection, blobs: Blobs) -> None:
        self._redis = connection
        self._blobs = blobs
        self._unused: set[str] = set()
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
        sizes, groups = bucket.sizes(folder), defaultdict(list)
        for path in sizes:
            if ours := re.fullmatch(rf"({folder}/({WEIGHTS}|{RESULTS})/\w+)\.\w+", path):
                groups[ours[1]].append(path)
        unused = {group: paths for group, paths in groups.items() if not self._in_use(group)}
        for group, paths in unused.items():
            bucket.delete(doomed := [path for path in paths if path in self._unused])
            if doomed == paths:
                self._redis.command("HDEL", OWNERS, group)
            for path in doomed:
                del sizes[path]
        self._unused = {path for paths in unused.values() for path in paths}
        metrics.BLOBS_STORED.set(sum(sizes.values()))

    def _in_use(self, group: str) -> bool:
        _, kind, name = group.split("/")
        names = [keys.job(name) if kind == RESULTS else keys.upload(name)]
        if weights := self._redis.command("HGET", OWNERS, group):
            names.append(weights.decode())
        return bool(self._redis.script("blobs_in_use", names, group))
