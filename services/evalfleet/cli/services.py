"""`evalfleet scheduler` and `evalfleet evaluator`."""

from typing import Any

import click

from evalfleet.cli import lifecycle, options
from evalfleet.cli.options import FILE, Seconds, option
from evalfleet.client.fleet import DEFAULT_ADDRESS
from evalfleet.spec import limits
from evalfleet.spec.options import DEFAULT_POOL


@click.command()
@options.redis
@options.blobs
@options.listen
@options.client_token
@options.tenants
@options.tokens("--evaluator-token", "evaluators")
@option("--tls-cert", "The certificate to serve TLS with.", type=FILE)
@option("--tls-key", "The certificate's private key.", type=FILE)
@options.authorities("--tls-client-ca", "Require a certificate that this authority signed.")
@options.allow_unauthenticated
@options.allow_env_kwarg
@options.allow_code
@option(
    "--lease", "Take a task from an evaluator silent for this long.", type=Seconds(1), default=10
)
@option(
    "--retention",
    "Keep a finished job for this long.",
    type=Seconds(1),
    default=limits.RETENTION_SECONDS,
)
@option(
    "--pool",
    "A pool to export metrics for even while it is empty. Repeatable.",
    multiple=True,
    default=[DEFAULT_POOL],
)
@options.metrics
@options.log_level
def scheduler(**flags: Any) -> None:
    """Accept jobs over gRPC, queue their tasks and commit their results."""
    stopping = lifecycle.stop_on_signals()
    lifecycle.log_as_json(flags["log_level"])
    from evalfleet.scheduler import Access, Scheduler, SchedulerConfig
    from evalfleet.wire.tls import Tls

    access = Access(
        flags["client_token"],
        flags["evaluator_token"],
        Tls.if_any(flags["tls_client_ca"], flags["tls_cert"], flags["tls_key"]),
        flags["allow_unauthenticated"],
        flags["tenants"],
    )
    config = SchedulerConfig(
        redis=flags["redis"],
        blobs=flags["blobs"],
        listen=flags["listen"],
        access=access,
        lease=flags["lease"],
        retention=flags["retention"],
        allowed_env_kwargs=flags["allow_env_kwarg"],
        pools=options.pools(flags["pool"]),
        metrics=flags["metrics"],
        allow_code=flags["allow_code"],
    )
    Scheduler(config).serve(stopping)
    lifecycle.exit_now()


@click.command()
@options.redis
@options.blobs
@option(
    "--scheduler",
    "Where to report. Repeatable, or with commas between several.",
    metavar="HOST:PORT",
    multiple=True,
    default=[DEFAULT_ADDRESS],
)
@options.worker_count
@options.env_module
@options.allow_code
@options.device
@option("--pool", "A pool to serve. Repeatable.  [default: cpu, or gpu on a GPU]", multiple=True)
@options.worker_limits
@option("--grace", "When stopped, let tasks finish for this long.", type=Seconds(0), default=20)
@option("--evaluator-token", "The token to report with.")
@options.client_tls
@options.metrics
@options.log_level
def evaluator(**flags: Any) -> None:
    """Claim tasks from Redis, run them and report to a scheduler."""
    stopping = lifecycle.stop_on_signals()
    lifecycle.log_as_json(flags["log_level"])
    from evalfleet.evaluator import Evaluator, EvaluatorConfig
    from evalfleet.wire.tls import Tls
    from evalfleet.workers import WorkerConfig

    config = EvaluatorConfig(
        redis=flags["redis"],
        blobs=flags["blobs"],
        scheduler=",".join(flags["scheduler"]),
        token=flags["evaluator_token"],
        tls=Tls.if_any(flags["tls_ca"], flags["tls_cert"], flags["tls_key"], forced=flags["tls"]),
        pools=options.pools(flags["pool"] or [DEFAULT_POOL if flags["device"] == "cpu" else "gpu"]),
        workers=WorkerConfig.of(
            flags["workers"],
            flags["env_module"],
            flags["worker_memory"],
            flags["stall_timeout"],
            device=flags["device"],
        ),
        grace=flags["grace"],
        metrics=flags["metrics"],
        allow_code=flags["allow_code"],
    )
    Evaluator(config).serve(stopping)
    lifecycle.exit_now()
