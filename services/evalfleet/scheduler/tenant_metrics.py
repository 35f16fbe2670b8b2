"""Metrics by tenant. Only names from the tenants file become labels, and only so many."""

import contextlib
import itertools
from collections.abc import Collection, Iterator

from prometheus_client import Counter
from prometheus_client.core import GaugeMetricFamily as Gauge

from evalfleet.scheduler.access import Access
from evalfleet.spec.errors import EvalfleetError
from evalfleet.spec.tenants import Tenant
from evalfleet.store import Store
from evalfleet.store.quotas import KINDS

MOST_TENANTS = 100
OTHER_TENANTS = "(others)"  # No tenant can have this name.


class TenantMetrics:
    def __init__(self, store: Store, access: Access, pools: Collection[str]) -> None:
        self._store, self._access, self._pools = store, access, pools
        self._seconds = Counter(
            "evalfleet_tenant_worker_seconds",
            "Workers' time in committed tasks.",
            ["tenant", "pool"],
        )
        self._refusals = Counter(
            "evalfleet_tenant_quota_refusals", "Calls that a quota refused.", ["tenant", "quota"]
        )
        self._labelled: set[str] = set()

    def count_time(self, tenant: str, pool: str, seconds: float) -> None:
        if self._access.tenants:
            self._seconds.labels(self._label(tenant), pool).inc(seconds)

    def count_refusal(self, tenant: str, quota: str) -> None:
        self._refusals.labels(self._label(tenant), quota).inc()

    def of_file(self) -> Iterator[Gauge]:
        meaning = "Whether the tenants file is broken, so that an older one is in force."
        yield Gauge("evalfleet_tenants_file_broken", meaning, bool(self._access.problem))
        weights = Gauge("evalfleet_tenant_weight", "A tenant's weight.", labels=["tenant"])
        for tenant in self._shown():
            weights.add_metric([tenant.name], tenant.weight)
        yield weights
        # So that a first event shows as a rise
        for label in {self._label(name) for name in self._access.tenants}:
            for kind in KINDS:
                self._refusals.labels(label, kind)
            for pool in self._pools:
                self._seconds.labels(label, pool)

    def of_store(self) -> Iterator[Gauge]:
        labels = ["tenant", "quota"]
        used = Gauge("evalfleet_tenant_quota_used", "What counts toward a quota.", labels=labels)
        most = Gauge("evalfleet_tenant_quota_limit", "A tenant's quota, if any.", labels=labels)
        with contextlib.suppress(EvalfleetError):
            for tenant in self._shown():
                for kind, quota in self._store.quotas.of(tenant.name).items():
                    used.add_metric([tenant.name, kind], quota.used)
                    if quota.limit is not None:
                        most.add_metric([tenant.name, kind], quota.limit)
        yield from (used, most)

    def _shown(self) -> Iterator[Tenant]:
        first = itertools.islice(self._access.tenants.values(), MOST_TENANTS)
        return (tenant for tenant in first if self._label(tenant.name) == tenant.name)

    def _label(self, tenant: str) -> str:
        if tenant in self._access.tenants and len(self._labelled) < MOST_TENANTS:
            self._labelled.add(tenant)
        return tenant if tenant in self._labelled else OTHER_TENANTS
