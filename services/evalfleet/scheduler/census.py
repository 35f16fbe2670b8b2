"""The live evaluators at one moment, and what they tell of why a job waits."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

from evalfleet.spec.options import PRIORITIES
from evalfleet.spec.software import id_of
from evalfleet.spec.status import MORE_URGENT, JobStatus
from evalfleet.spec.tenants import tenant_of
from evalfleet.store.evaluators import LiveEvaluator

# What is known of the evaluators is a second old, so it says little of a job that is younger.
YOUNG_SECONDS = 2.0
MOST_POOLS_NAMED = 10


class Census:
    def __init__(self, evaluators: Iterable[LiveEvaluator] = ()) -> None:
        self._software: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._priorities: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._held: set[str] = set()
        self._stalls: dict[str, str] = {}
        for one in evaluators:
            for pool in one.pools:
                self._software[pool][id_of(one.software)] += one.workers
                for job_id, priority in one.jobs.items():
                    self._priorities[pool, tenant_of(job_id)].add(priority)
            self._held.update(one.jobs)
            self._stalls |= {job: f"held up on {one.id}: {where}" for job, where in one.stalls}
        self._workers = Counter({pool: kinds.total() for pool, kinds in self._software.items()})

    def workers_of(self, pool: str) -> int:
        return self._workers[pool]

    def software_of(self, pool: str) -> Counter[str]:
        """How many of the pool's workers have each software, by its id."""
        return self._software.get(pool) or Counter()

    def why_waiting(self, job: JobStatus) -> str:
        """It goes on from "The job is", or is empty if the job is getting on."""
        if not (workers := self.workers_of(job.pool)):
            return f"waiting: no live evaluator serves pool {job.pool!r}{self._hint(job.pool)}"
        if stall := self._stalls.get(job.id):
            return stall
        age = (datetime.now(UTC) - job.create_time).total_seconds()
        if job.id in self._held or age < YOUNG_SECONDS:
            return ""
        pin = id_of(job.software) if job.software or job.device else ""
        able = self.software_of(job.pool)[pin] if pin else workers
        if not able:
            return (
                f"waiting: the last evaluator with its software, {pin}, has gone. "
                "It goes on when one returns, or begins again on other software that can run it"
            )
        running = self._priorities.get((job.pool, tenant_of(job.id)), set())
        if running & {*PRIORITIES[: PRIORITIES.index(job.priority)]}:
            return MORE_URGENT
        if job.state != "queued":
            return ""
        some = f", for the {able} of {workers} workers that have its software, {pin}"
        return f"waiting behind other jobs in pool {job.pool!r}{some if able < workers else ''}"

    def _hint(self, pool: str) -> str:
        served = sorted(self._workers)
        if nearest := difflib.get_close_matches(pool, served, n=1):
            return f". Did you mean {nearest[0]!r}?"
        return f". These are served: {', '.join(served[:MOST_POOLS_NAMED])}" if served else ""
