"""The duties that no call prompts. Every scheduler does them, and doing one twice is harmless."""

import contextlib
import logging
import random
import threading
import time

from evalfleet.scheduler.dispatcher import Dispatcher
from evalfleet.scheduler.scores import keep_scores
from evalfleet.spec.errors import EvalfleetError, InvalidJobError, JobNotFoundError
from evalfleet.spec.planning import split
from evalfleet.spec.report import Outcomes, Rejection, Report
from evalfleet.store import Store, Task

log = logging.getLogger(__name__)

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
    def __init__(self, store: Store, dispatcher: Dispatcher, lease: float) -> None:
        self._store = store
        self._dispatcher = dispatcher
        self._lease = lease
        self._next_job = 0
        self._next_count = 0.0
        self.healthy = True

    def run(self, stopping: threading.Event) -> None:
        last_round = time.monotonic()
        grace_ends = last_round + RENEWAL_GRACE
        while not stopping.wait(INTERVAL):
            try:
                self.count_workers()
                if (now := time.monotonic()) - last_round > RENEWAL_GRACE:
                    grace_ends = now + RENEWAL_GRACE
                self.check_jobs()
                if now >= grace_ends:
                    self.expire_leases()
            except EvalfleetError as error:
                if self.healthy:
                    log.warning(str(error))
                self.healthy = False
            except Exception:
                log.exception("a round of upkeep failed")
            else:
                self.healthy, last_round = True, time.monotonic()

    def count_workers(self) -> None:
        if (now := time.monotonic()) >= self._next_count:
            evaluators = self._dispatcher.count_workers()
            self._next_count = now + len(evaluators) / EVALUATORS_A_SECOND

    def check_jobs(self) -> None:
        """End overdue jobs, and fill windows that a dead scheduler or new workers left short."""
        jobs = self._store.jobs
        page = jobs.active(self._next_job, JOBS_A_ROUND)
        self._next_job = self._next_job + JOBS_A_ROUND if len(page) == JOBS_A_ROUND else 0
        for progress in page:
            # A job that is invalid here was accepted by a later release, which will tend it.
            with contextlib.suppress(JobNotFoundError, InvalidJobError):
                job = jobs.get(progress.status.id)
                if job.spec.deadline or random.random() < SHARE_CHECKED:
                    self._dispatcher.poll(job)
                self._dispatcher.refill(job, progress)
        keep_scores(self._store)
        if delivered := self._dispatcher.delivered:
            jobs.note_delivery(*(delivered.popleft() for _ in range(len(delivered))))
        jobs.forget_expired()

    def expire_leases(self) -> None:
        queue = self._store.queue
        for pool in queue.pools():
            for task in queue.sweep(pool, self._lease):
                try:
                    self._recover(task)
                except JobNotFoundError:
                    queue.discard(task)
                except InvalidJobError:
                    continue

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
