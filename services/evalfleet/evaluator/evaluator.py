"""Moves each task from the queue, through a worker, to a scheduler."""

import contextlib
import logging
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import cast

from evalfleet.evaluator.leases import BRIEF_SECONDS, Lease, LeasedTasks
from evalfleet.evaluator.metrics import Metrics
from evalfleet.evaluator.reporter import Reporter
from evalfleet.evaluator.settler import Settler
from evalfleet.metrics import http
from evalfleet.processes.allocator import keep_buffers
from evalfleet.processes.descendants import reap_orphans_if_init
from evalfleet.spec.code import not_allowed
from evalfleet.spec.errors import (
    EvalfleetError,
    InvalidJobError,
    JobNotFoundError,
    UnavailableError,
)
from evalfleet.spec.job import AcceptedJob
from evalfleet.spec.options import EngineName
from evalfleet.spec.planning import Planner
from evalfleet.spec.report import Rejection, Report
from evalfleet.spec.software import id_of
from evalfleet.store import Store, Task
from evalfleet.store.evaluators import LiveEvaluator
from evalfleet.wire.tls import Tls
from evalfleet.workers import Abandoned, Ending, WorkerConfig, WorkerPool, WorkItem

log = logging.getLogger(__name__)

RENEW_INTERVAL = 0.5
IDLE_WAIT = 0.5
HAND_BACK_SECONDS = 3.0
LEAVE_SECONDS = 0.1


@dataclass(frozen=True, kw_only=True)
class EvaluatorConfig:
    """`grace` is how many seconds running tasks get to finish when the evaluator is stopped."""

    redis: str = field(repr=False)
    scheduler: str
    token: str | None = field(repr=False)
    tls: Tls | None
    pools: tuple[str, ...]
    workers: WorkerConfig
    grace: float
    metrics: str | None
    allow_code: bool = False
    blobs: str | None = field(default=None, repr=False)


class Evaluator:
    def __init__(self, config: EvaluatorConfig) -> None:
        keep_buffers()
        reap_orphans_if_init()
        self.id = f"{socket.gethostname()}-{secrets.token_hex(3)}"
        self._config = config
        self._store = Store(config.redis, config.blobs)
        self._reporter = Reporter(config.scheduler, config.token, config.tls)
        self._serving = False
        if config.metrics:  # Before the workers, which may take long, so that probes are answered.
            http.serve(config.metrics, lambda: self._serving)
        self._pool = WorkerPool(replace(config.workers, withheld=credentials(config.blobs)))
        self._metrics = Metrics(self._pool, self._store)
        self._leases = LeasedTasks(self._pool.size)
        self._costs = Planner()
        self._settler = Settler(self._store, self._reporter, self._leases, self._metrics)

    def serve(self, stopping: threading.Event) -> None:
        """Raises if it cannot go on: its token is refused, or its workers or its GPU fail."""
        drained = threading.Event()
        renewer = threading.Thread(target=self._renew_until, args=(drained,), daemon=True)
        renewer.start()
        self._settler.start(threads=max(2, self._pool.size))
        try:
            if self._store.wait_until_ready(stopping):
                self._claim_until(stopping)
        finally:
            self._drain()
            drained.set()
            renewer.join(timeout=1)
            with contextlib.suppress(EvalfleetError):
                self._store.evaluators.remove(self.id)
            self._reporter.close()
        if fatal := self._fatal():
            raise fatal
        log.info("evaluator stopped", extra={"evaluator": self.id})

    def _fatal(self) -> BaseException | None:
        return self._settler.fatal or self._pool.failure()

    def _claim_until(self, stopping: threading.Event) -> None:
        last_error = ""
        while not stopping.is_set() and not self._fatal():
            try:
                self._reporter.ensure_connected()
                if not self._serving:
                    self._send_heartbeat()  # First, so that all of this is repeated if it fails.
                    self._serving = True
                    log.info(
                        "evaluator ready",
                        extra={
                            "evaluator": self.id,
                            "workers": self._pool.size,
                            "software": self._pool.software,
                        },
                    )
                has_room = self._leases.wait_for_room(IDLE_WAIT) and not stopping.is_set()
                if has_room and (task := self._claim()):
                    self._start(Lease(task), stopping)
                last_error = ""
            except UnavailableError as error:
                if last_error != (last_error := str(error)):
                    log.warning(last_error)
                stopping.wait(0.2)

    def _claim(self) -> Task | None:
        software, copies = id_of(self._pool.software), self._leases.would_copy
        return self._store.queue.claim(self.id, self._config.pools, IDLE_WAIT, software, copies)

    def _start(self, lease: Lease, stopping: threading.Event) -> None:
        task = lease.task
        self._leases.add(lease)
        try:
            job, matrix = self._store.jobs.unpack(task)
            lease.job, needed = job, job.rows_of(task.episodes)
            if task.pin not in ("", id_of(self._pool.software)):
                return self._leave_or_take_over(lease, job)
            if job.spec.code and not self._config.allow_code:
                raise not_allowed(f"an evaluator of the pool {job.spec.pool!r}")
            setup = job.spec.setup.with_code(lambda one: self._store.code.read(one, job.tenant))
            if matrix is None:
                rows = self._store.weights.rows(job.weights, needed, job.weights_tenant)
            else:
                rows = matrix[needed.start : needed.stop]
        except JobNotFoundError:
            self._leases.remove(lease)
            return self._store.queue.discard(task)
        except InvalidJobError as error:  # Such as weights that are gone, or a later release.
            return self._settler.settle(lease, Rejection(str(error), self._pool.software))
        except UnavailableError:
            return self._settler.settle(lease, Abandoned())
        while not stopping.is_set() and lease.runs_alone:
            if self._leases.wait_for_at_most(1, IDLE_WAIT):
                break
        if stopping.is_set():
            return None  # The drain hands it back.
        if not self._reporter.connected:  # It was lost while the claim waited.
            return self._settler.settle(lease, Abandoned())
        batch = job.batch(task.episodes, rows, task.time_limit)
        if task.engine:
            setup = replace(setup, engine=cast(EngineName, task.engine))
        if setup is not batch.setup:
            batch = replace(batch, setup=setup)
        cost = self._costs.seconds_an_episode(job)
        lease.brief = cost is not None and cost * len(batch) < BRIEF_SECONDS

        def ended(_: WorkItem, ending: Ending) -> None:
            if isinstance(ending, Report):
                self._costs.learn(job, ending)
                if len(ending.outcomes) < len(task.episodes):
                    self._leases.cancel_waiting(job.id)  # Or they would overrun before urgent work.
            if self._leases.note_free_worker():
                self._settler.settle_soon(lease, ending)
            else:  # No task needs this thread, and to wake another would take longer.
                self._settler.settle(lease, ending)

        lease.item = WorkItem(job.id, batch, job.spec.priority, ended)
        self._pool.submit(lease.item)
        self._leases.make_way()
        return self._metrics.batches.observe(len(batch))

    def _leave_or_take_over(self, lease: Lease, job: AcceptedJob) -> None:
        """A job of other software stays with that, while any evaluator has it.

        The evaluator sees to this, since a scheduler of the first release would not.
        """
        jobs, pin = self._store.jobs, lease.task.pin
        live = {
            id_of(e.software) for e in self._store.evaluators.live() if job.spec.pool in e.pools
        }
        if pin not in live and jobs.move(job, pin, id_of(self._pool.software)).outcome == "moved":
            log.info("job begins again on other software", extra={"job": job.id})
        else:
            jobs.hand_back(job, lease.task)
            time.sleep(LEAVE_SECONDS)
        self._leases.remove(lease)

    def _renew_until(self, drained: threading.Event) -> None:
        """The pool ends any task that stops making progress, and so its renewals."""
        while not drained.wait(RENEW_INTERVAL):
            with _logging_errors("leases could not be renewed"):
                if leases := {lease.task: lease for lease in self._leases.all()}:
                    running = {task: lease.seconds for task, lease in leases.items()}
                    device = self._config.workers.device
                    for lost in self._store.queue.renew(self.id, running, device):
                        # A cold worker that is always outrun would never get to be warm.
                        is_warming = leases[lost].activity.is_preparing
                        if not is_warming or self._store.jobs.is_called_off(lost.job_id):
                            leases[lost].cancel()
                if self._serving and self._reporter.connected:
                    self._send_heartbeat()

    def _send_heartbeat(self) -> None:
        leases = self._leases.all()
        self._store.evaluators.heartbeat(
            LiveEvaluator(
                id=self.id,
                host=socket.gethostname(),
                pools=self._config.pools,
                workers=self._pool.size,
                tasks=len(leases),
                software=self._pool.software,
                jobs={one.job.id: one.job.spec.priority for one in leases if one.job},
                stalls=[(one.task.job_id, at) for one in leases if (at := one.activity.stall)],
            )
        )

    def _drain(self) -> None:
        """Tasks that have not begun go back at once, and running ones when the grace is over."""
        for lease in self._leases.all():
            if not (lease.item and lease.item.started):
                lease.cancel()
                self._settler.settle_soon(lease, Abandoned())
            elif lease.task.is_copy:
                lease.cancel()
        self._leases.wait_for_at_most(0, self._config.grace)
        self._pool.close()
        self._leases.wait_for_at_most(0, HAND_BACK_SECONDS)


def credentials(blobs: str | None) -> str:
    """A pattern for the variables that open the store. An environment may need others."""
    of_redis = "(REDIS|SENTINEL|VALKEY).*(PASS|AUTH|URL)"
    return f"{of_redis}|^AWS_" if blobs and blobs.startswith("s3://") else of_redis


@contextlib.contextmanager
def _logging_errors(what: str) -> Iterator[None]:
    try:
        yield
    except UnavailableError:
        pass  # The claiming thread logs an outage, once.
    except Exception:
        log.exception(what)
