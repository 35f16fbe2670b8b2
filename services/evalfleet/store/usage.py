"""Says what fills Redis, and what would help."""

import json
from collections.abc import Iterable

from evalfleet.store import keys
from evalfleet.store.connection import Connection

SAMPLE = 50  # Of each kind of thing. The rest are taken to be like them.
# Below this share of the memory in use, dealing with a kind of thing would not help.
TELLING_SHARE = 0.25


def why_full(redis: Connection) -> str:
    used, limit = redis.memory()
    size, count, holders, advice = max(
        (
            *_jobs(redis, keys.ACTIVE),
            "unfinished jobs",
            "Submit again when some have finished and been fetched, or cancel some",
        ),
        (
            *_jobs(redis, keys.FINISHED),
            "finished jobs that nobody has fetched",
            "Fetch their results, or wait until they expire (the scheduler's --retention)",
        ),
        (
            *_versions(redis),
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


def _jobs(redis: Connection, listing: str) -> tuple[int, int]:
    """The bytes that the listed jobs take, and their number."""
    count, sampled = redis.commands([("ZCARD", listing), ("ZRANDMEMBER", listing, SAMPLE)])
    ids = [job_id.decode() for job_id in sampled]
    names = {*map(keys.job, ids), *map(keys.results, ids)}
    if listing == keys.ACTIVE:
        digests = redis.commands(("HGET", keys.job(job_id), "digest") for job_id in ids)
        names |= {keys.weights(digest.decode()) for digest in digests if digest}
    return _size(redis, names) * count // max(len(ids), 1), count


def _versions(redis: Connection) -> tuple[int, int]:
    """The same for versions, by the size of each model's newest."""
    listings = [keys.versions(name.decode()) for name in redis.command("HKEYS", keys.MODELS)]
    counts = redis.commands(("ZCARD", listing) for listing in listings)
    longest = sorted(zip(counts, listings, strict=True), reverse=True)[:SAMPLE]
    size = 0
    for count, listing in longest:
        for newest in redis.command("ZRANGE", listing, -1, -1):
            digest = json.loads(newest.split(b" ", 2)[2])[1]
            size += count * _size(redis, [keys.weights(digest)])
    return size * sum(counts) // max(sum(count for count, _ in longest), 1), sum(counts)


def _size(redis: Connection, names: Iterable[str]) -> int:
    sizes = redis.commands(("MEMORY", "USAGE", name, "SAMPLES", SAMPLE) for name in names)
    return sum(filter(None, sizes))


def _megabytes(size: int) -> str:
    return f"{size / 2**20:,.0f} MiB"
