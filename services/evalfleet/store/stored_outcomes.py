"""Joins the outcomes that a job's tasks have committed."""

from collections.abc import Iterator, Sequence

from evalfleet.spec.report import Outcomes
from evalfleet.spec.status import no_such_job
from evalfleet.store import keys
from evalfleet.store.connection import Connection
from evalfleet.store.result_parts import ResultParts
from evalfleet.wire import reports


def read(
    redis: Connection, parts: ResultParts, job_id: str, count: int, at_hand: Sequence[bytes]
) -> Outcomes:
    """The first `count` episodes. `at_hand` are the stored fields and values, if they are known."""
    whole, placed = Outcomes.blank(count), {}
    for page in [at_hand] if at_hand else _pages(redis, keys.results(job_id)):
        for start, packed in zip(map(int, page[::2]), page[1::2], strict=True):
            if start < max(count, 1):
                part = reports.unpack_outcomes(parts.read(packed))
                whole.place(start, part)
                placed[start] = len(part)
    if sum(placed.values()) != count:  # It expired while being read.
        raise no_such_job(job_id)
    return whole


def _pages(redis: Connection, key: str) -> Iterator[Sequence[bytes]]:
    """A hash's fields and values, a few at a time."""
    cursor, count = b"0", 32
    while True:
        cursor, page = redis.command("HSCAN", key, cursor, "COUNT", count)
        yield page
        if cursor == b"0":
            return
        if sum(map(len, page)) < 2**18:
            count = min(2 * count, 1024)
