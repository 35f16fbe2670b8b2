"""The whole fleet's state, read from the store."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

from evalfleet.spec import limits
from evalfleet.spec.status import FleetStatus
from evalfleet.store import Progress, Store


def fleet_status(store: Store, also: Collection[str] = ()) -> FleetStatus:
    """Covers the pools that have evaluators or jobs, and those in `also`."""
    evaluators = store.evaluators.live()
    stalls = Counter(job_id for one in evaluators for job_id, _ in one.stalls)
    jobs: defaultdict[str, list[Progress]] = defaultdict(list)
    for progress in store.jobs.active(0, limits.QUEUED_JOBS):
        jobs[progress.status.pool].append(progress)
    names = {*also, *jobs, *(pool for evaluator in evaluators for pool in evaluator.pools)}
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
