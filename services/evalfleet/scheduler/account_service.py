"""What clients call to learn what has been run."""

import heapq
import itertools
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from evalfleet.scheduler.access import Access
from evalfleet.scheduler.call import Call
from evalfleet.spec import checks, limits
from evalfleet.spec.accounts import ENDINGS, HistoryQuery
from evalfleet.store import Store
from evalfleet.v1 import account_service_pb2 as pb
from evalfleet.wire import records

USUAL_PERIOD = timedelta(days=30)
LAST_SECOND = 200_000_000_000  # In the year 8307. Python's own times end soon after.


class AccountService:
    def __init__(self, store: Store, access: Access) -> None:
        self._store, self._access = store, access

    def GetUsage(self, request: pb.GetUsageRequest, call: Call) -> pb.GetUsageResponse:
        since, until = _period(request)
        until = until or max(datetime.now(UTC), since or datetime.now(UTC))
        response = pb.GetUsageResponse()
        for tenant in self._visible(call):
            usage = self._store.accounts.usage(tenant, since or until - USUAL_PERIOD, until)
            records.encode(usage, response.tenants.add())
        return response

    def ListHistory(
        self, request: pb.ListHistoryRequest, call: Call
    ) -> Iterator[pb.ListHistoryResponse]:
        _period(request)
        query: HistoryQuery = records.decode(request)
        checks.integer("limit", query.limit, 1, limits.LISTED_SUMMARIES)
        checks.choice("state", query.state or ENDINGS[0], ENDINGS)
        tenants = self._visible(call)
        if query.tenant not in ("", call.tenant) and not call.is_operator:
            raise call.refusal("tenant: only an operator's token can see another tenant's jobs")
        if query.tenant:
            tenants = [checks.choice("tenant", query.tenant, tenants)]
        each = (self._store.accounts.history(tenant, query) for tenant in tenants)
        jobs = heapq.merge(*each, key=lambda job: job.finish_time, reverse=True)
        for job in itertools.islice(jobs, query.limit):
            yield pb.ListHistoryResponse(job=records.encode(job, pb.JobSummary()))

    def _visible(self, call: Call) -> list[str]:
        if not call.is_operator:
            return [call.tenant]
        return sorted({*self._store.listings.tenants(), *self._access.tenants})


def _period(request: Any) -> tuple[datetime | None, datetime | None]:
    def time(name: str) -> datetime | None:
        if not request.HasField(name):
            return None
        checks.integer(
            f"{name} (seconds from 1970)", getattr(request, name).seconds, 0, LAST_SECOND
        )
        decoded: datetime = records.decode(getattr(request, name))
        return decoded

    since, until = time("since"), time("until")
    if since and until and since > until:
        raise checks.invalid("until", f"a time after {since.isoformat()}", until.isoformat())
    return since, until
