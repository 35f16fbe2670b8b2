"""Makes room in a Redis or a quota that fills up, by giving up results that have been fetched."""

from collections.abc import Callable

from evalfleet.spec import limits
from evalfleet.spec.errors import FleetFullError
from evalfleet.store import keys, metrics
from evalfleet.store.connection import Connection
from evalfleet.store.fullness import why_full
from evalfleet.store.listings import Listings

SHARE_IN_USE = 0.75  # Of maxmemory. Above it, fetched results are given up.


class Room:
    def __init__(self, connection: Connection, listings: Listings) -> None:
        self._redis, self._listings = connection, listings

    def keep_some(self) -> None:
        """Call it often. It spares a result whose reply may have been lost."""
        if not self._has_room():
            self._give_up_of_each(limits.DELIVERED_SECONDS)

    def make_or_refuse(self) -> None:
        """Give up at least one fetched result, or raise FleetFullError with the reason."""
        if not self._give_up_of_each(0):
            metrics.REFUSALS.inc()
            raise FleetFullError(why_full(self._redis, self._listings.tenants()))

    def give_up_all_of(self, tenant: str) -> int:
        return self._give_up(tenant, 0, is_enough=lambda: False)

    def _has_room(self) -> bool:
        used, limit = self._redis.memory()
        return not 0 < limit * SHARE_IN_USE < used

    def _give_up_of_each(self, least_age: float) -> int:
        count = 0
        for tenant in self._listings.tenants():
            if (count := count + self._give_up(tenant, least_age, self._has_room)) and (
                self._has_room()
            ):
                break
        return count

    def _give_up(self, tenant: str, least_age: float, is_enough: Callable[[], bool]) -> int:
        self._listings.note_deliveries()  # Or they could be given up only a round later.
        lists = (keys.of(tenant, key) for key in (keys.DELIVERED, keys.FINISHED, keys.DROPPED))
        names, count = [*lists, keys.UNSCORED], 0
        while found := self._redis.script("give_up", names, count or 1, round(least_age * 1000)):
            ids = [job_id.decode() for job_id in found]
            # UNLINK would free the memory only later.
            self._redis.command("DEL", *map(keys.job, ids), *map(keys.results, ids))
            metrics.GIVEN_UP.inc(len(ids))
            count += len(ids)
            if is_enough():
                break
        return count
