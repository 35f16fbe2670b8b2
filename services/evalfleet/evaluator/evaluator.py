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

from evalfleet.evaluator.holdings import BRIEF_SECONDS, Held, Holdings
from evalfleet.evaluator.metrics import Metrics
from evalfleet.evaluator.reporter import Reporter
from evalfleet.metrics import http
from evalfleet.processes.allocator import keep_buffers
from evalfleet.spec import checks, limits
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
from evalfleet.workers import Abandoned, Ending, Order, WorkerConfig, WorkerPool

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
        self._holdings = Holdings(self._pool.size)
        self._costs = Planner()
        self._unsettled: queue.SimpleQueue[tuple[Held, Ending]] = queue.SimpleQueue()
        self._fatal: BaseException | None = None

    def serve(self, stopping: threading.Event) -> None:
        """Raises if it cannot go on: its token is refused, or its workers will not start."""
        drained = threading.Event()
        renewer = threading.Thread(target=self._renew_until, args=(drained,), daemon=True)
        renewer.start()
        for _ in range(max(2, self._pool.size)):
            threading.Thread(target=self._settle_each, name="report", daemon=True).start()
        try:
            if self._store.connection.wait_until_ready(stopping):
                self._claim_until(stopping)
        finally:
            self._drain()
            drained.set()
            renewer.join(timeout=1)
            with contextlib.suppress(EvalfleetError):
                self._store.roster.check_out(self.id)
            self._reporter.close()
        if self._fatal:
            raise self._fatal
        log.info("evaluator stopped", extra={"evaluator": self.id})

    def _claim_until(self, stopping: threading.Event) -> None:
        claim, pools, complaint = self._store.queue.claim, self._config.pools, ""
        while not stopping.is_set() and not self._fatal:
            try:
                self._reporter.get_in_touch()
                if not self._serving:
                    self._serving = True
                    self._check_in()
                    log.info(
                        "evaluator ready", extra={"evaluator": self.id, "workers": self._pool.size}
                    )
                has_room = self._holdings.wait_for_room(IDLE_WAIT) and not stopping.is_set()
                if has_room and (task := claim(self.id, pools, IDLE_WAIT)):
                    self._start(Held(task), stopping)
                complaint = ""
            except UnavailableError as error:
                if complaint != (complaint := str(error)):
                    log.warning(complaint)
                stopping.wait(0.2)

    def _start(self, held: Held, stopping: threading.Event) -> None:
        task = held.task
        self._holdings.add(held)
        try:
            job, matrix = self._store.jobs.unpack(task)
            held.job, needed = job, job.rows_of(task.episodes)
            if matrix is None:
                rows = self._store.weights.rows(job.weights, needed)
            else:
                rows = matrix[needed.start : needed.stop]
        except JobNotFoundError:
            self._holdings.remove(held)
            return self._store.queue.discard(task)
        except InvalidJobError as error:  # Its weights are gone, or it is beyond this release.
            return self._settle(held, Rejection(str(error)))
        except UnavailableError:
            return self._settle(held, Abandoned())
        while not stopping.is_set() and held.suspect:
            if self._holdings.wait_for_at_most(1, IDLE_WAIT):
                break
        if stopping.is_set():
            return None  # The drain hands it back.
        if not self._reporter.in_touch:  # It was lost while the claim waited.
            return self._settle(held, Abandoned())
        batch = job.batch(task.episodes, rows)
        if task.engine:
            batch = replace(batch, setup=replace(batch.setup, engine=cast(EngineName, task.engine)))
        cost = self._costs.seconds_an_episode(job)
        held.brief = cost is not None and cost * len(batch) < BRIEF_SECONDS

        def ended(_: Order, ending: Ending) -> None:
            self._unsettled.put((held, ending))
            self._holdings.note_free_worker()

        held.order = Order(job.id, batch, job.spec.priority, ended)
        self._pool.submit(held.order)
        return self._metrics.batches.observe(len(batch))

    def _settle_each(self) -> None:
        while True:
            self._settle(*self._unsettled.get())

    def _settle(self, held: Held, ending: Ending) -> None:
        """Report the task or hand it back. If neither works, its lease runs out."""
        try:
            if isinstance(ending, BaseException):
                raise ending
            if held.job and isinstance(ending, Report):
                self._costs.learn(held.job, ending)
                if (size := ending.outcomes.nbytes) > limits.REPORT_BYTES:
                    if len(ending.outcomes) > 1:
                        return self._hand_back(held, parts=2 * size // limits.REPORT_BYTES)
                    expected = f"at most {limits.REPORT_BYTES:,} bytes an episode: lower max_steps"
                    ending = Rejection(str(checks.invalid("collect", expected, size)))
            self._reporter.report(held.task, ending)
        except (Abandoned, UnavailableError):
            self._hand_back(held)
        except (AccessDeniedError, ConfigurationError) as error:
            self._fatal = error
            self._hand_back(held)
        except Exception:
            log.exception("a task could not be settled", extra={"job": held.task.job_id})
        finally:
            self._holdings.remove(held)

    def _hand_back(self, held: Held, parts: int = 1) -> None:
        with contextlib.suppress(EvalfleetError):
            if held.job and self._store.jobs.hand_back(held.job, held.task, parts):
                self._metrics.handed_back.inc()
                log.info("task handed back", extra={"job": held.job.id})

    def _renew_until(self, drained: threading.Event) -> None:
        """The pool ends any task that stops making progress, and so its renewals."""
        while not drained.wait(RENEW_INTERVAL):
            with _surviving("leases could not be renewed"):
                if holdings := {held.task: held for held in self._holdings.all()}:
                    for lost in self._store.queue.renew(self.id, list(holdings)):
                        holdings[lost].give_up()
                if self._serving and self._reporter.in_touch:
                    self._check_in()

    def _check_in(self) -> None:
        tasks = len(self._holdings.all())
        self._store.roster.check_in(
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
        for held in self._holdings.all():
            if not (held.order and held.order.started):
                held.give_up()
                self._unsettled.put((held, Abandoned()))
        self._holdings.wait_for_at_most(0, self._config.grace)
        self._pool.close()
        self._holdings.wait_for_at_most(0, HAND_BACK_SECONDS)


@contextlib.contextmanager
def _surviving(what: str) -> Iterator[None]:
    try:
        yield
    except UnavailableError:
        pass  # The claiming thread logs an outage, once.
    except Exception:
        log.exception(what)
