"""`evalfleet autoscaler`."""

from pathlib import Path
from typing import Any

import click

from evalfleet.cli import lifecycle, options
from evalfleet.cli.options import FILE, Seconds, option
from evalfleet.client import connect


@click.command()
@option("--pools", "JSON: each pool's Deployment, workers and bounds.", type=FILE, required=True)
@option("--namespace", "Where the Deployments are.", required=True)
@option(
    "--kubeconfig",
    "Credentials for use outside a pod.  [default: the pod's service account]",
    type=FILE,
)
@option("--target", "Grow until a backlog takes this long.", type=Seconds(0.1), default=10)
@option("--cooldown", "Remove a pod unneeded for this long.", type=Seconds(0), default=300)
@option("--no-mark-pods", "Patch no pod. A busy one may then go before an idle one.", is_flag=True)
@options.connection
@options.metrics
@options.log_level
def autoscaler(
    *,
    pools: str,
    namespace: str,
    kubeconfig: str | None,
    target: float,
    cooldown: float,
    no_mark_pods: bool,
    metrics: str | None,
    log_level: str,
    **flags: Any,
) -> None:
    """Size each pool's Kubernetes Deployment from its backlog, from zero pods up and back."""
    stopping = lifecycle.stop_on_signals()
    lifecycle.log_as_json(log_level)
    from evalfleet.autoscaler import Autoscaler, Deployments, ScalingTimes, read_pools
    from evalfleet.metrics import http

    described = read_pools(Path(pools))
    deployments = Deployments(namespace, Path(kubeconfig) if kubeconfig else None)
    with connect(flags.pop("connect"), patience=0, **flags) as fleet:
        times = ScalingTimes(target, cooldown)
        service = Autoscaler(fleet, deployments, described, times, mark_pods=not no_mark_pods)
        if metrics:
            http.serve(metrics, lambda: service.ready)
        service.serve(stopping)
