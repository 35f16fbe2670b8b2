"""Follows the tenants file, and keeps what Redis knows of the tenants in step with it."""

import time

from evalfleet.scheduler.access import Access
from evalfleet.store import Store

# Redis may come back empty, and keys that count toward a quota expire by themselves.
INTERVAL = 2.0


class TenantUpkeep:
    def __init__(self, store: Store, access: Access) -> None:
        self._store, self._access = store, access
        self._due = 0.0
        self._uncounted: set[str] = set()

    def read_file(self) -> None:
        if self._access.refresh():
            self._due = 0.0

    def tell_redis(self) -> None:
        if time.monotonic() < self._due:
            return
        tenants = self._access.tenants
        for name, tenant in tenants.items():
            if self._store.quotas.set(tenant):
                self._uncounted.add(name)
        for name in tenants:
            if name in self._uncounted:
                self._store.models(name).count_stored()
                self._uncounted.remove(name)
            self._store.quotas.forget_gone(name)
        if tenants is self._access.tenants:
            self._due = time.monotonic() + INTERVAL
