"""The whole fleet's state, read from the store."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

from evalfleet.spec.status import FleetStatus
from evalfleet.store import Progress, Store


def fleet_status(
    store: Store,
    known: Collection[str] = (),
    viewer: str | None = None,
    even_if_empty: bool = False,
) -> FleetStatus:
    """Covers the pools that have evaluators or jobs, and the `known` ones `even_if_empty`.

    A tenant that is the `viewer` is not shown a pool that only other tenants' jobs have named.
    """
    evaluators = store.evaluators.live()
    stalls = Counter(job_id for one in evaluators for job_id, _ in one.stalls)
    jobs: defaultdict[str, list[Progress]] = defaultdict(list)
    names = {pool for evaluator in evaluators for pool in evaluator.pools}
    names.update(known if even_if_empty else ())
    for tenant in store.listings.tenants():
        for progress in store.listings.active(tenant):
            jobs[pool := progress.status.pool].append(progress)
            if viewer in (None, tenant) or pool in known:
                names.add(pool)
    pools = [
        replace(
            store.queue.backlog(name),
            workers=sum(evaluator.workers for evaluator in evaluators if name in evaluator.pools),
            jobs=len(jobs[name]),
            tasks_stalled=sum(stalls[job.status.id] for job in jobs[name]),
            episodes=sum(map(_episodes_left, jobs[name])),
            work_seconds=sum(map(_seconds_left, jobs[name])),
        )
        for name in sorted(names)
    ]
    used, limit = store.connection.memory()
    return FleetStatus(
        evaluators=tuple(evaluators),
        pools=tuple(pools),
        redis_memory=used,
        redis_memory_limit=limit,
    )


def _episodes_left(job: Progress) -> int:
    return job.status.episodes_total - job.status.episodes_done


def _seconds_left(job: Progress) -> float:
    return _episodes_left(job) * job.run_seconds / max(job.status.episodes_done, 1)
