"""Says what fills Redis, and what would help."""

import json
from collections.abc import Iterable, Sequence

from evalfleet.store import keys
from evalfleet.store.connection import Connection

SAMPLE = 50  # Of each kind of thing. The rest are taken to be like them.
# Below this share of the memory in use, dealing with a kind of thing would not help.
TELLING_SHARE = 0.25


def why_full(redis: Connection, tenants: Sequence[str]) -> str:
    used, limit = redis.memory()
    size, count, holders, advice = max(
        (
            *_sum(_jobs(redis, tenant, keys.ACTIVE) for tenant in tenants),
            "unfinished jobs",
            "Submit again when some have finished and been fetched, or cancel some",
        ),
        (
            *_sum(_jobs(redis, tenant, keys.FINISHED) for tenant in tenants),
            "finished jobs that nobody has fetched",
            "Fetch their results, or wait until they expire (the scheduler's --retention)",
        ),
        (
            *_sum(_versions(redis, tenant) for tenant in tenants),
            "published versions",
            "They never expire: run `evalfleet models prune`, and then publish with keep_last",
        ),
    )
    if size >= used * TELLING_SHARE:
        reason = f"About {_megabytes(size)} is held by {holders} ({count:,} of them). {advice}"
    else:
        reason = (
            "Jobs and versions hold little of it. If versions have just been dropped, their room "
            "is free in 10 s. Otherwise this request is too large, or something else fills it"
        )
    return (
        f"Redis is out of memory: its limit is {_megabytes(limit)}. {reason}. Accepted jobs go on. "
        "The operator can raise maxmemory, or move weights and large results out with --blobs"
    )


def _sum(pairs: Iterable[tuple[int, int]]) -> tuple[int, int]:
    sizes, counts = zip(*pairs, strict=True)
    return sum(sizes), sum(counts)


def _jobs(redis: Connection, tenant: str, listing: str) -> tuple[int, int]:
    """The bytes that the listed jobs take, and their number."""
    own = keys.of(tenant, listing)
    count, sampled = redis.commands([("ZCARD", own), ("ZRANDMEMBER", own, SAMPLE)])
    ids = [job_id.decode() for job_id in sampled]
    names = {*map(keys.job, ids), *map(keys.results, ids)}
    if listing == keys.ACTIVE:
        digests = redis.commands(("HGET", keys.job(job_id), "digest") for job_id in ids)
        names |= {keys.weights(digest.decode(), tenant) for digest in digests if digest}
    return _size(redis, names) * count // max(len(ids), 1), count


def _versions(redis: Connection, tenant: str) -> tuple[int, int]:
    """The same for versions, by the size of each model's newest."""
    names = redis.command("HKEYS", keys.of(tenant, keys.MODELS))
    listings = [keys.of(tenant, keys.versions(name.decode())) for name in names]
    counts = redis.commands(("ZCARD", listing) for listing in listings)
    longest = sorted(zip(counts, listings, strict=True), reverse=True)[:SAMPLE]
    size = 0
    for count, listing in longest:
        for newest in redis.command("ZRANGE", listing, -1, -1):
            digest = json.loads(newest.split(b" ", 2)[2])[1]
            size += count * _size(redis, [keys.weights(digest, tenant)])
    return size * sum(counts) // max(sum(count for count, _ in longest), 1), sum(counts)


def _size(redis: Connection, names: Iterable[str]) -> int:
    sizes = redis.commands(("MEMORY", "USAGE", name, "SAMPLES", SAMPLE) for name in names)
    return sum(filter(None, sizes))


def _megabytes(size: int) -> str:
    return f"{size / 2**20:,.0f} MiB"
