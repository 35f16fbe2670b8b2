"""Waits for a replica to have the writes that no client could make again."""

import re
import time

from evalfleet.spec.errors import UnavailableError
from evalfleet.store import metrics
from evalfleet.store.connection import Connection

WAIT_MS = 2_000
MOST_LAG_SECONDS = 2  # A replica reports every second.
# A replica that has just left may be the next primary, so it is still waited for.
MISSED_SECONDS = 10.0


class Replicas:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection
        self._last_followed = "", 0.0  # which server, and when

    def count(self) -> bool:
        """Call it often. Gives whether a replica follows the primary, or did a moment ago."""
        info, now = self._redis.info("server", "replication"), time.monotonic()
        lags = re.findall(r"state=online,.*\blag=(\d+)", "\n".join(info.values()))
        metrics.REPLICAS.set(following := sum(int(lag) <= MOST_LAG_SECONDS for lag in lags))
        if following:
            self._last_followed = info.get("run_id", ""), now
        server, then = self._last_followed
        return server == info.get("run_id", "") and now - then < MISSED_SECONDS

    def confirm(self, key: str, lifetime_ms: int) -> None:
        """Raises UnavailableError if a failover could lose a key, or anything written before it.

        WAIT covers only its own connection's writes, so the key is given its lifetime again.
        """
        wait = [("WAIT", 1, WAIT_MS)] if self.count() else []
        if not all(self._redis.commands([("PEXPIRE", key, lifetime_ms), *wait])):
            raise UnavailableError(
                f"no replica of Redis at {self._redis.address} has the write yet"
            )
