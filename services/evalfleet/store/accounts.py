"""Reads what the scripts keep of each tenant's jobs: its usage, and their summaries."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from evalfleet.spec import software
from evalfleet.spec.accounts import HistoryQuery, JobSummary, Usage
from evalfleet.store import keys
from evalfleet.store.connection import Connection

BY_THE_MINUTE = timedelta(days=31)  # Totals from before this are kept only by the hour.
PAGE = 500


class Accounts:
    def __init__(self, connection: Connection) -> None:
        self._redis = connection

    def usage(self, tenant: str, since: datetime, until: datetime) -> Usage:
        totals, now = keys.of(tenant, keys.USAGE), datetime.now(UTC)
        names, minutes = [totals], []
        for time, rounded in ((since, math.floor), (until, math.ceil)):
            unit, step = ("minutes", 1) if now - time < BY_THE_MINUTE else ("hours", 60)
            names.append(f"{totals}:{unit}")
            minutes.append(step * rounded(time.timestamp() / (60 * step)))
        before, after = (one.split()[:4] for one in self._redis.script("usage", names, *minutes))
        episodes, steps, cpu, gpu = (int(b) - int(a) for a, b in zip(before, after, strict=True))
        since, until = (_time(60_000 * minute) for minute in minutes)
        return Usage(
            tenant=tenant,
            since=since,
            until=until,
            episodes=episodes,
            steps=steps,
            cpu_seconds=cpu / 1e6,
            gpu_seconds=gpu / 1e6,
        )

    def history(self, tenant: str, query: HistoryQuery) -> Iterator[JobSummary]:
        """The last to finish comes first. An entry's id begins with that time."""
        key = keys.of(tenant, keys.HISTORY)
        first = _milliseconds(query.since) if query.since else "-"
        last = _milliseconds(query.until) if query.until else "+"
        while page := self._redis.command("XREVRANGE", key, last, first, "COUNT", PAGE):
            yield from filter(query.matches, (_summary(tenant, *entry) for entry in page))
            last = f"({page[-1][0].decode()}"


def _summary(tenant: str, entry: bytes, pairs: list[bytes]) -> JobSummary:
    words = [word.decode(errors="ignore") for word in pairs]  # A long text is cut at any byte.
    field: dict[str, Any] = dict(zip(words[::2], words[1::2], strict=True))
    done, failed = int(field["done"] or 0), int(field["failed"] or 0)
    scores: dict[str, Any] = {}
    if field["returns"]:
        count, total, least, most = map(float, field["returns"].split())
        scores = {"mean_return": total / count, "min_return": least, "max_return": most}
    device, software_id = software.from_tag(field["device"])
    as_stored = "id", "who", "state", "env", "conditions", "model", "pool", "engine", "message"
    return JobSummary(
        **{name: field[name] for name in as_stored},
        tenant=tenant,
        weights_digest=field["full_digest"],
        create_time=_time(int(field["created"])),
        finish_time=_time(int(entry.partition(b"-")[0])),
        candidates=int(field["candidates"]),
        episodes_done=done,
        episodes_failed=failed,
        steps=int(field["steps"] or 0),
        cpu_seconds=int(field["micros"] or 0) / 1e6,
        device=device,
        software=software_id,
        **scores,
    )


def _time(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def _milliseconds(time: datetime) -> str:
    return str(max(round(1000 * time.timestamp()), 0))
