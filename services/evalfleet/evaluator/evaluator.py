"""Moves each task from the queue, through a worker, to a scheduler."""

import contextlib
import logging
import queue
import secrets
import socket
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import cast

from evalfleet.evaluator.leases import BRIEF_SECONDS, Lease, LeasedTasks
from evalfleet.evaluator.metrics import Metrics
from evalfleet.evaluator.reporter import Reporter
from evalfleet.metrics import http
from evalfleet.processes.allocator import keep_buffers
from evalfleet.spec import checks, limits
from evalfleet.spec.code import not_allowed
from evalfleet.spec.errors import (
    AccessDeniedError,
    ConfigurationError,
    EvalfleetError,
    InvalidJobError,
    JobNotFoundError,
    UnavailableError,
)
from evalfleet.spec.options import EngineName
from evalfleet.spec.planning import Planner
from evalfleet.spec.report import Rejection, Report
from evalfleet.spec.status import EvaluatorStatus
from evalfleet.store import Store
from evalfleet.wire.tls import Tls
from evalfleet.workers import Abandoned, Ending, WorkerConfig, WorkerPool, WorkItem

log = logging.getLogger(__name__)

RENEW_INTERVAL = 0.5
IDLE_WAIT = 0.5
HAND_BACK_SECONDS = 3.0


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


class Evaluator:
    def __init__(self, config: EvaluatorConfig) -> None:
        keep_buffers()
        self.id = f"{socket.gethostname()}-{secrets.token_hex(3)}"
        self._config = config
        self._store = Store(config.redis)
        self._reporter = Reporter(config.scheduler, config.token, config.tls)
        self._serving = False
        if config.metrics:  # Before the workers, which may take long, so that probes are answered.
            http.serve(config.metrics, lambda: self._serving)
        self._pool = WorkerPool(config.workers)
        self._metrics = Metrics(self._pool, self._store)
        self._leases = LeasedTasks(self._pool.size)
        self._costs = Planner()
        self._ended: queue.SimpleQueue[tuple[Lease, Ending]] = queue.SimpleQueue()
        self._fatal: BaseException | None = None

    def serve(self, stopping: threading.Event) -> None:
        """Raises if it cannot go on: its token is refused, or its workers will not start."""
        drained = threading.Event()
        renewer = threading.Thread(target=self._renew_until, args=(drained,), daemon=True)
        renewer.start()
        for _ in range(max(2, self._pool.size)):
            threading.Thread(target=self._report_each, name="report", daemon=True).start()
        try:
            if self._store.connection.wait_until_ready(stopping):
                self._claim_until(stopping)
        finally:
            self._drain()
            drained.set()
            renewer.join(timeout=1)
            with contextlib.suppress(EvalfleetError):
                self._store.evaluators.remove(self.id)
            self._reporter.close()
        if self._fatal:
            raise self._fatal
        log.info("evaluator stopped", extra={"evaluator": self.id})

    def _claim_until(self, stopping: threading.Event) -> None:
        claim, pools, last_error = self._store.queue.claim, self._config.pools, ""
        while not stopping.is_set() and not self._fatal:
            try:
                self._reporter.ensure_connected()
                if not self._serving:
                    self._serving = True
                    self._send_heartbeat()
                    log.info(
                        "evaluator ready", extra={"evaluator": self.id, "workers": self._pool.size}
                    )
                has_room = self._leases.wait_for_room(IDLE_WAIT) and not stopping.is_set()
                if has_room and (task := claim(self.id, pools, IDLE_WAIT)):
                    self._start(Lease(task), stopping)
                last_error = ""
            except UnavailableError as error:
                if last_error != (last_error := str(error)):
                    log.warning(last_error)
                stopping.wait(0.2)

    def _start(self, lease: Lease, stopping: threading.Event) -> None:
        task = lease.task
        self._leases.add(lease)
        try:
            job, matrix = self._store.jobs.unpack(task)
            lease.job, needed = job, job.rows_of(task.episodes)
            if job.spec.code and not self._config.allow_code:
                raise not_allowed(f"an evaluator of the pool {job.spec.pool!r}")
            setup = job.spec.setup.with_code(self._store.code.read)
            if matrix is None:
                rows = self._store.weights.rows(job.weights, needed)
            else:
                rows = matrix[needed.start : needed.stop]
        except JobNotFoundError:
            self._leases.remove(lease)
            return self._store.queue.discard(task)
        except InvalidJobError as error:  # Such as weights that are gone, or a later release.
            return self._report(lease, Rejection(str(error)))
        except UnavailableError:
            return self._report(lease, Abandoned())
        while not stopping.is_set() and lease.runs_alone:
            if self._leases.wait_for_at_most(1, IDLE_WAIT):
                break
        if stopping.is_set():
            return None  # The drain hands it back.
        if not self._reporter.connected:  # It was lost while the claim waited.
            return self._report(lease, Abandoned())
        batch = job.batch(task.episodes, rows)
        if task.engine:
            setup = replace(setup, engine=cast(EngineName, task.engine))
        if setup is not batch.setup:
            batch = replace(batch, setup=setup)
        cost = self._costs.seconds_an_episode(job)
        lease.brief = cost is not None and cost * len(batch) < BRIEF_SECONDS

        def ended(_: WorkItem, ending: Ending) -> None:
            self._ended.put((lease, ending))
            self._leases.note_free_worker()

        lease.item = WorkItem(job.id, batch, job.spec.priority, ended)
        self._pool.submit(lease.item)
        return self._metrics.batches.observe(len(batch))

    def _report_each(self) -> None:
        while True:
            self._report(*self._ended.get())

    def _report(self, lease: Lease, ending: Ending) -> None:
        """Report the task or hand it back. If neither works, its lease runs out."""
        try:
            if isinstance(ending, BaseException):
                raise ending
            if lease.job and isinstance(ending, Report):
                self._costs.learn(lease.job, ending)
                if (size := ending.outcomes.nbytes) > limits.REPORT_BYTES:
                    if len(ending.outcomes) > 1:
                        return self._hand_back(lease, parts=2 * size // limits.REPORT_BYTES)
                    expected = f"at most {limits.REPORT_BYTES:,} bytes an episode: lower max_steps"
                    ending = Rejection(str(checks.invalid("collect", expected, size)))
            self._reporter.report(lease.task, ending)
        except (Abandoned, UnavailableError):
            self._hand_back(lease)
        except (AccessDeniedError, ConfigurationError) as error:
            self._fatal = error
            self._hand_back(lease)
        except Exception:
            log.exception("a task could not be settled", extra={"job": lease.task.job_id})
        finally:
            self._leases.remove(lease)

    def _hand_back(self, lease: Lease, parts: int = 1) -> None:
        with contextlib.suppress(EvalfleetError):
            if lease.job and self._store.jobs.hand_back(lease.job, lease.task, parts):
                self._metrics.handed_back.inc()
                log.info("task handed back", extra={"job": lease.job.id})

    def _renew_until(self, drained: threading.Event) -> None:
        """The pool ends any task that stops making progress, and so its renewals."""
        while not drained.wait(RENEW_INTERVAL):
            with _logging_errors("leases could not be renewed"):
                if leases := {lease.task: lease for lease in self._leases.all()}:
                    for lost in self._store.queue.renew(self.id, list(leases)):
                        leases[lost].cancel()
                if self._serving and self._reporter.connected:
                    self._send_heartbeat()

    def _send_heartbeat(self) -> None:
        tasks = len(self._leases.all())
        self._store.evaluators.heartbeat(
            EvaluatorStatus(
                id=self.id,
                host=socket.gethostname(),
                pools=self._config.pools,
                workers=self._pool.size,
                tasks=tasks,
            )
        )

    def _drain(self) -> None:
        """Tasks that have not begun go back at once, and running ones when the grace is over."""
        for lease in self._leases.all():
            if not (lease.item and lease.item.started):
                lease.cancel()
                self._ended.put((lease, Abandoned()))
        self._leases.wait_for_at_most(0, self._config.grace)
        self._pool.close()
        self._leases.wait_for_at_most(0, HAND_BACK_SECONDS)


@contextlib.contextmanager
def _logging_errors(what: str) -> Iterator[None]:
    try:
        yield
    except UnavailableError:
        pass  # The claiming thread logs an outage, once.
    except Exception:
        log.exception(what)
