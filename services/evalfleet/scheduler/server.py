"""Puts the scheduler's parts together, and serves them."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from evalfleet.metrics import http
from evalfleet.processes.allocator import keep_buffers
from evalfleet.scheduler import audit
from evalfleet.scheduler.access import Access, is_loopback
from evalfleet.scheduler.account_service import AccountService
from evalfleet.scheduler.admission import Allowed
from evalfleet.scheduler.dispatcher import Dispatcher
from evalfleet.scheduler.evaluation_service import EvaluationService
from evalfleet.scheduler.maintenance import INTERVAL, Maintenance
from evalfleet.scheduler.metrics import Metrics
from evalfleet.scheduler.model_service import ModelService
from evalfleet.scheduler.report_service import ReportService
from evalfleet.scheduler.rights import RULES, TokenInterceptor
from evalfleet.scheduler.serving import REPEATING, Serving
from evalfleet.scheduler.tenant_upkeep import TenantUpkeep
from evalfleet.scheduler.turns import Turns
from evalfleet.scheduler.waiters import Waiters
from evalfleet.scheduler.waiting_service import WaitingService
from evalfleet.spec.errors import ConfigurationError
from evalfleet.store import Store
from evalfleet.store.connection import wait_for
from evalfleet.v1 import (
    account_service_pb2,
    evaluation_service_pb2,
    model_service_pb2,
    report_service_pb2,
)
from evalfleet.wire import endpoint

log = logging.getLogger(__name__)

# For calls at work, some of which are slow transfers. A call that waits for a job takes none.
MOST_THREADS = 256


@dataclass(frozen=True, kw_only=True)
class SchedulerConfig:
    """`lease` and `retention` are in seconds."""

    redis: str = field(repr=False)
    listen: str
    access: Access
    lease: float
    retention: float
    allowed_env_kwargs: tuple[str, ...]
    pools: tuple[str, ...]
    metrics: str | None
    allow_code: bool = False
    blobs: str | None = None


class Scheduler:
    """Raises ConfigurationError if it may not, or cannot, listen where it is told to."""

    def __init__(self, config: SchedulerConfig) -> None:
        keep_buffers()
        access = config.access
        host, _ = endpoint.split_address("--listen", config.listen)
        access.check_listener(host)
        if access.knows_evaluators and not access.tls and not is_loopback(host):
            log.warning("tokens cross the network in clear text: set --tls-cert and --tls-key")
        if access.tenants:
            audit.keep_at_any_log_level()
        self._store = store = Store(config.redis, config.blobs)
        metrics = Metrics(store, access, config.pools)
        dispatcher = Dispatcher(store, metrics, config.retention)
        self._tenants = TenantUpkeep(store, access)
        self._maintenance = Maintenance(store, dispatcher, self._tenants, config.lease)
        self._health = health.HealthServicer()
        threads = ThreadPoolExecutor(
            MOST_THREADS + sum(most for _, most in REPEATING.values()), "call"
        )
        waiters, turns = Waiters(store.events), Turns(threads)
        self._duties = [
            *(self._maintenance.run, store.events.listen),
            *(waiters.keep_time, waiters.check_jobs, turns.relieve),
        ]
        self._server = server = grpc.server(
            threads,
            interceptors=[TokenInterceptor(access, metrics.count_refusal)],
            options=endpoint.SERVER_OPTIONS,
        )
        allowed = Allowed(config.allowed_env_kwargs, config.allow_code)
        serving = Serving(server, access, metrics, turns)
        serving.add(
            evaluation_service_pb2.DESCRIPTOR.services_by_name["EvaluationService"],
            EvaluationService(store, dispatcher, allowed, config.pools),
            WaitingService(store, dispatcher, allowed, waiters),
        )
        for module, part in (
            (model_service_pb2, ModelService(store, access)),
            (account_service_pb2, AccountService(store, access)),
            (report_service_pb2, ReportService(store, dispatcher)),
        ):
            serving.add(module.DESCRIPTOR.services_by_name[type(part).__name__], part)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        reflection.enable_server_reflection(
            [*RULES, health.SERVICE_NAME, reflection.SERVICE_NAME], server
        )
        self.address = f"{host}:{self._bind(config)}"
        self._ready = False
        if config.metrics:
            http.serve(config.metrics, lambda: self._ready)

    def serve(self, stopping: threading.Event) -> None:
        if not self._store.wait_until_ready(stopping, writes_blobs=True):
            return
        if not wait_for(self._tenants.tell_redis, stopping):
            return
        for duty in self._duties:
            threading.Thread(target=duty, args=(stopping,), daemon=True).start()
        self._set_health(True)
        self._server.start()
        log.info("scheduler ready", extra={"address": self.address})
        while not stopping.wait(INTERVAL):
            if self._ready != self._maintenance.healthy:
                self._set_health(self._maintenance.healthy)
        self._ready = False
        self._health.enter_graceful_shutdown()
        # Short calls end in this time. Those that wait for a job resume on another scheduler.
        self._server.stop(grace=1).wait()
        log.info("scheduler stopped")

    def _bind(self, config: SchedulerConfig) -> int:
        try:
            if tls := config.access.tls:
                return self._server.add_secure_port(config.listen, tls.for_server())
            return self._server.add_insecure_port(config.listen)
        except RuntimeError:
            raise ConfigurationError(
                f"--listen: cannot listen on {config.listen}. Is the port in use?"
            ) from None

    def _set_health(self, healthy: bool) -> None:
        self._ready = healthy
        answer = health_pb2.HealthCheckResponse
        for service in ("", *RULES):
            self._health.set(service, answer.SERVING if healthy else answer.NOT_SERVING)
