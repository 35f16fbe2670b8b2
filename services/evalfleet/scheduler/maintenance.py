"""The duties that no call prompts. Every scheduler does them, and doing one twice is harmless."""

import contextlib
import functools
import logging
import random
import threading
import time
from collections.abc import Callable, Sequence

from prometheus_client import REGISTRY, Counter

from evalfleet.scheduler.dispatcher import Dispatcher
from evalfleet.scheduler.scores import keep_scores
from evalfleet.scheduler.tenant_upkeep import TenantUpkeep
from evalfleet.spec.errors import (
    EvalfleetError,
    InvalidJobError,
    JobNotFoundError,
    UnavailableError,
)
from evalfleet.spec.planning import split
from evalfleet.spec.report import Outcomes, Rejection, Report
from evalfleet.store import Store, Task, metrics
from evalfleet.store.blob_sweeper import BlobSweeper

log = logging.getLogger(__name__)

FAILURES = Counter("evalfleet_maintenance_failures", "Duties of a scheduler's upkeep that failed.")
for metric in metrics.OF_SCHEDULERS:
    REGISTRY.register(metric)

INTERVAL = 0.5
JOBS_A_ROUND = 200
EVALUATORS_A_SECOND = 500  # A large fleet is counted less often, so that it costs no more.
SHARE_CHECKED = 0.1  # For damage, in each round. Whoever waits for a job checks it as well.
# After Redis has been away, every lease looks old. This is the evaluators' time to renew them.
RENEWAL_GRACE = 2.0

# An episode may take its whole evaluator down. A task that keeps being lost is cut up until that
# episode is alone, which four cuts achieve, and in the end the episode fails.
LOSSES_BEFORE_CUTTING = 2
PARTS_A_CUT = 16
MOST_LOSSES = 10


class Maintenance:
    """`healthy` is whether the last round did all of its duties."""

    def __init__(
        self, store: Store, dispatcher: Dispatcher, tenants: TenantUpkeep, lease: float
    ) -> None:
        self._tenants = tenants
        self._store = store
        self._dispatcher = dispatcher
        self._lease = lease
        self._next_job: dict[str, int] = {}  # By tenant
        self._next_count = 0.0
        self._grace_ends = 0.0
        self._failures: dict[Callable[[], None], str] = {}
        self.healthy = True
        store.connection.make_room = store.room.make_or_refuse

    def run(self, stopping: threading.Event) -> None:
        sweeper = BlobSweeper(self._store.connection, self._store.blobs)
        # No lease should wait for blobs, and no token for Redis.
        for beside in (
            (functools.partial(keep_scores, self._store), sweeper.sweep_if_due),
            (self._tenants.read_file,),
            (self._tenants.tell_redis,),
        ):
            threading.Thread(target=self._repeat, args=(beside, stopping), daemon=True).start()
        duties = self.check_store, self.count_workers, self.check_jobs, self.expire_leases
        last_round = -RENEWAL_GRACE
        while not stopping.wait(INTERVAL):
            if (now := time.monotonic()) - last_round > RENEWAL_GRACE:
                self._grace_ends = now + RENEWAL_GRACE
            for duty in duties:
                if error := self._attempt(duty):
                    self.healthy = False
                    if isinstance(error, UnavailableError):
                        last_round = -RENEWAL_GRACE
                        break
            else:
                last_round = time.monotonic()
                self.healthy = not any(duty in self._failures for duty in duties)

    def check_store(self) -> None:
        self._store.replicas.count()
        self._store.blobs.check()
        self._store.room.keep_some()

    def count_workers(self) -> None:
        if (now := time.monotonic()) >= self._next_count:
            evaluators = self._dispatcher.count_workers()
            self._next_count = now + len(evaluators) / EVALUATORS_A_SECOND

    def check_jobs(self) -> None:
        """End overdue jobs, and fill windows that a dead scheduler or new workers left short."""
        jobs, listings = self._store.jobs, self._store.listings
        listings.note_deliveries()
        for tenant in listings.tenants():
            page = listings.active(tenant, start := self._next_job.pop(tenant, 0), JOBS_A_ROUND)
            if len(page) == JOBS_A_ROUND:
                self._next_job[tenant] = start + JOBS_A_ROUND
            for progress in page:
                # A job that is invalid here was accepted by a later release, which will tend it.
                with contextlib.suppress(JobNotFoundError, InvalidJobError):
                    job = jobs.get(progress.status.id)
                    if job.spec.deadline or random.random() < SHARE_CHECKED:
                        self._dispatcher.poll(job)
                    self._dispatcher.tend(job, progress)
            listings.forget_expired(tenant, self._dispatcher.retention)

    def expire_leases(self) -> None:
        if time.monotonic() < self._grace_ends:
            return
        queue = self._store.queue
        for pool in queue.pools():
            for task in queue.sweep(pool, self._lease):
                try:
                    self._recover(task)
                except JobNotFoundError:
                    queue.discard(task)
                except InvalidJobError:
                    continue

    def _repeat(self, duties: Sequence[Callable[[], None]], stopping: threading.Event) -> None:
        while not stopping.wait(INTERVAL):
            for duty in duties:
                self._attempt(duty)

    def _attempt(self, duty: Callable[[], None]) -> Exception | None:
        """Gives the duty's error, and logs it unless it is the same as last time."""
        try:
            duty()
        except Exception as error:
            FAILURES.inc()
            if self._failures.get(duty) != str(error):
                if isinstance(error, EvalfleetError):
                    log.warning(str(error))
                else:
                    log.exception("a round of upkeep failed")
            self._failures[duty] = str(error)
            return error
        self._failures.pop(duty, None)
        return None

    def _recover(self, task: Task) -> None:
        job = self._store.jobs.get(task.job_id)
        if task.losses + 1 >= MOST_LOSSES and len(task.episodes) <= 1:
            cause = f"evaluators were lost {MOST_LOSSES} times while they held it"
            ending: Report | Rejection = Rejection(f"the job could not start: {cause}")
            if task.episodes:
                ending = Report(Outcomes.blank(1))
                ending.outcomes.fail(0, cause)
            self._dispatcher.report(job, task, ending)
            return
        parts = split(task.episodes, PARTS_A_CUT if task.losses >= LOSSES_BEFORE_CUTTING else 1)
        self._dispatcher.take_back(job, task, self._lease, parts)
