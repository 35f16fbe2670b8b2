"""Looks at the backlog once a second, and resizes the pools."""

import logging
import threading
import time
from collections.abc import Iterable

from prometheus_client import Counter, Gauge

from evalfleet.autoscaler.deployments import Deployments
from evalfleet.autoscaler.pools import Pool
from evalfleet.autoscaler.sizing import ScalingTimes, Sizer
from evalfleet.client import Fleet
from evalfleet.spec.errors import UnavailableError
from evalfleet.spec.status import FleetStatus

log = logging.getLogger(__name__)

INTERVAL = 1.0

PODS = Gauge("evalfleet_autoscaler_pods", "Pods that a pool has been given.", ["pool"])
ERRORS = Counter("evalfleet_autoscaler_errors", "Failed attempts to size a pool.")


class Autoscaler:
    """`ready` says whether every pool was sized at the last look.

    Without `mark_pods` it needs no right to any pod, and Kubernetes chooses which pods go.
    """

    def __init__(
        self,
        fleet: Fleet,
        deployments: Deployments,
        pools: Iterable[Pool],
        times: ScalingTimes,
        mark_pods: bool = True,
    ) -> None:
        self.ready = False
        self._mark_pods = mark_pods
        self._fleet, self._deployments = fleet, deployments
        self._sizers = {pool: Sizer(pool, times) for pool in pools}

    def serve(self, stopping: threading.Event) -> None:
        """Raises AccessDeniedError if its token is refused. It rides out any outage."""
        known: set[str] = set()
        while not stopping.is_set():
            problems = self.reconcile(time.monotonic())
            for problem in problems - known:
                log.warning(problem)
            if problems:
                ERRORS.inc()
            elif not self.ready:
                log.info("autoscaler ready")
            self.ready, known = not problems, problems
            stopping.wait(INTERVAL)

    def reconcile(self, now: float) -> set[str]:
        """Resize each pool that needs it, and give what went wrong. Such a pool stays as it is."""
        try:
            status = self._fleet.status()
        except UnavailableError as error:
            for sizer in self._sizers.values():
                sizer.restart_cooldown()
            return {str(error)}
        problems = set()
        for pool, sizer in self._sizers.items():
            try:
                current = self._deployments.replicas(pool.deployment)
                self._resize(pool, status, current, sizer.pods(status, current, now))
            except UnavailableError as error:
                sizer.restart_cooldown()
                problems.add(str(error))
        return problems

    def _resize(self, pool: Pool, status: FleetStatus, current: int, wanted: int) -> None:
        if self._mark_pods and 0 < wanted < current:
            self._put_idle_pods_first(pool, status)
        if wanted != current:
            self._deployments.scale(pool.deployment, wanted)
            log.info("pool resized", extra={"pool": pool.name, "from": current, "to": wanted})
        PODS.labels(pool.name).set(wanted)

    def _put_idle_pods_first(self, pool: Pool, status: FleetStatus) -> None:
        for evaluator in pool.pods_in(status):
            try:
                self._deployments.set_deletion_cost(evaluator.host, evaluator.tasks)
            except UnavailableError as error:  # At worst a busy pod goes, and hands its tasks back.
                log.warning(str(error))
