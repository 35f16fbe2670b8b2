"""Each tenant's lists of jobs: unfinished, finished, fetched, and dropped early."""

import math
import threading
from collections import defaultdict, deque
from urllib.parse import unquote

from evalfleet.spec import limits
from evalfleet.spec.tenants import DEFAULT_TENANT, tenant_of
from evalfleet.store import keys, progress
from evalfleet.store.connection import Connection
from evalfleet.store.progress import Progress

ALL = 2**31  # as a count


class Listings:
    """`delivered` has the jobs whose results were handed over, until `note_deliveries`."""

    def __init__(self, connection: Connection) -> None:
        self._redis = connection
        self._noting = threading.Lock()
        self.delivered: deque[str] = deque()

    def tenants(self) -> list[str]:
        """All that have ever had a job."""
        others = self._redis.command("SMEMBERS", keys.TENANTS)
        return [DEFAULT_TENANT, *sorted(unquote(name) for name in others)]

    def active(self, tenant: str, start: int = 0, count: int = ALL) -> list[Progress]:
        """Unfinished jobs, the newest first."""
        return self._listed(keys.of(tenant, keys.ACTIVE), start, count)

    def finished(self, tenant: str, count: int) -> list[Progress]:
        return self._listed(keys.of(tenant, keys.FINISHED), 0, count)

    def note_deliveries(self) -> None:
        with self._noting:
            self.note_delivery(*[self.delivered.popleft() for _ in range(len(self.delivered))])

    def note_delivery(self, *job_ids: str) -> None:
        by_tenant = defaultdict(list)
        for job_id in job_ids:
            by_tenant[tenant_of(job_id)].append(job_id)
        kept = limits.DELIVERED_JOBS, limits.DELIVERED_SECONDS * 1000
        for tenant, ids in by_tenant.items():
            names = [keys.of(tenant, key) for key in (keys.DELIVERED, keys.FINISHED, keys.DROPPED)]
            if surplus := [
                old.decode() for old in self._redis.script("deliver", names, *kept, *ids)
            ]:
                self._redis.command("UNLINK", *map(keys.job, surplus), *map(keys.results, surplus))

    def may_be_dropped(self, job_id: str, seconds_left: float) -> bool:
        """Whether it may have gone early, once fetched. It had `seconds_left` or more to live."""
        dropped = keys.of(tenant_of(job_id), keys.DROPPED)
        arguments = job_id, math.floor(seconds_left * 1000)
        return bool(self._redis.script("may_be_dropped", [dropped], *arguments))

    def forget_expired(self, tenant: str, retention: float) -> None:
        lists = keys.FINISHED, keys.ACTIVE, keys.QUEUED_EPISODES, keys.HISTORY
        kept_ms = round(1000 * (retention + limits.HISTORY_SECONDS))
        self._redis.script("forget_expired", [keys.of(tenant, key) for key in lists], kept_ms)

    def _listed(self, key: str, start: int, count: int) -> list[Progress]:
        listed = self._redis.command("ZRANGE", key, start, start + count - 1, "REV")
        ids = [job_id.decode() for job_id in listed]
        rows = self._redis.commands(("HMGET", keys.job(i), *progress.FIELDS) for i in ids)
        if gone := [job_id for job_id, row in zip(ids, rows, strict=True) if row[0] is None]:
            self._redis.command("ZREM", key, *gone)
        return [Progress(i, row) for i, row in zip(ids, rows, strict=True) if row[0]]
