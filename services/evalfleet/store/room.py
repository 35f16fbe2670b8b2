"""Makes room in a Redis that fills up, by giving up results that have been fetched."""

from evalfleet.spec import limits
from evalfleet.spec.errors import FleetFullError
from evalfleet.store import keys, metrics
from evalfleet.store.connection import Connection
from evalfleet.store.usage import why_full

SHARE_IN_USE = 0.75  # Of maxmemory. Above it, fetched results are given up.


class Room:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    def keep_some(self) -> None:
        """Call it often. It spares a result whose reply may have been lost."""
        used, limit = self._redis.memory()
        if 0 < limit * SHARE_IN_USE < used:
            self._give_up(limits.DELIVERED_SECONDS)

    def make_or_refuse(self) -> None:
        """Give up at least one fetched result, or raise FleetFullError with the reason."""
        if not self._give_up(0):
            metrics.REFUSALS.inc()
            raise FleetFullError(why_full(self._redis))

    def _give_up(self, least_age: float) -> int:
        names, count = [keys.DELIVERED, keys.FINISHED, keys.UNSCORED, keys.DROPPED], 0
        while found := self._redis.script("give_up", names, count or 1, round(least_age * 1000)):
            ids = [job_id.decode() for job_id in found]
            # UNLINK would free the memory only later.
            self._redis.command("DEL", *map(keys.job, ids), *map(keys.results, ids))
            metrics.GIVEN_UP.inc(len(ids))
            count += len(ids)
            used, limit = self._redis.memory()
            if used <= limit * SHARE_IN_USE:
                break
        return count
