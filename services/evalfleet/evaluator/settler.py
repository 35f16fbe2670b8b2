"""Reports each task that has ended, or hands it back."""

import contextlib
import logging
import queue
import threading

from evalfleet.evaluator.leases import Lease, LeasedTasks
from evalfleet.evaluator.metrics import Metrics
from evalfleet.evaluator.reporter import Reporter
from evalfleet.spec import checks, limits
from evalfleet.spec.errors import (
    AccessDeniedError,
    ConfigurationError,
    EarlierReleaseError,
    EvalfleetError,
    InvalidJobError,
    UnavailableError,
)
from evalfleet.spec.report import Rejection, Report
from evalfleet.store import Store
from evalfleet.workers import Abandoned, Ending

log = logging.getLogger(__name__)

OVERRUN_PARTS = 16


class Settler:
    """`fatal` is set once the evaluator cannot go on."""

    def __init__(
        self, store: Store, reporter: Reporter, leases: LeasedTasks, metrics: Metrics
    ) -> None:
        self._store, self._reporter, self._leases, self._metrics = store, reporter, leases, metrics
        self._ended: queue.SimpleQueue[tuple[Lease, Ending]] = queue.SimpleQueue()
        self.fatal: BaseException | None = None

    def start(self, threads: int) -> None:
        for _ in range(threads):
            threading.Thread(target=self._settle_each, name="report", daemon=True).start()

    def settle_soon(self, lease: Lease, ending: Ending) -> None:
        self._ended.put((lease, ending))

    def settle(self, lease: Lease, ending: Ending) -> None:
        """If the task can be neither reported nor handed back, its lease runs out."""
        counted = False
        try:
            if isinstance(ending, BaseException):
                raise ending
            if (
                isinstance(ending, Report)
                and (size := ending.outcomes.nbytes) > limits.REPORT_BYTES
            ):
                if len(ending.outcomes) > 1:
                    return self._hand_back(lease, parts=2 * size // limits.REPORT_BYTES)
                expected = f"at most {limits.REPORT_BYTES:,} bytes an episode: lower max_steps"
                ending = Rejection(str(checks.invalid("collect", expected, size)), ending.software)
            counted = self._report(lease, ending)
        except (Abandoned, UnavailableError, EarlierReleaseError):
            self._hand_back(lease)
        except (AccessDeniedError, ConfigurationError) as error:
            self.fatal = error
            self._hand_back(lease)
        except Exception:
            log.exception("a task could not be settled", extra={"job": lease.task.job_id})
        finally:
            self._leases.remove(lease)
            if lease.task.is_copy:
                self._metrics.copies[counted].inc()

    def _settle_each(self) -> None:
        while True:
            self.settle(*self._ended.get())

    def _report(self, lease: Lease, ending: Report | Rejection) -> bool:
        try:
            return self._reporter.report(lease.task, ending)
        except ConfigurationError as error:  # A proxy will not carry a report of this size.
            return self._reporter.report(lease.task, Rejection(str(error), ending.software))
        except InvalidJobError:
            if isinstance(ending, Rejection) or len(ending.outcomes) == len(lease.task.episodes):
                raise
        # It overran, and a scheduler of the first release takes only whole tasks.
        self._hand_back(lease, parts=OVERRUN_PARTS)
        return False

    def _hand_back(self, lease: Lease, parts: int = 1) -> None:
        if lease.job and not lease.task.is_copy:
            with contextlib.suppress(EvalfleetError):
                if self._store.jobs.hand_back(lease.job, lease.task, parts):
                    self._metrics.handed_back.inc()
                    log.info("task handed back", extra={"job": lease.job.id})
