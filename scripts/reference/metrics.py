"""The Prometheus metrics, as each service exports them when its fleet is a stand-in."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import grpc
from prometheus_client import REGISTRY, Metric

from scripts.reference.markdown import code, table

INTRODUCTION = """\
# Metrics

With `--metrics HOST:PORT`, each service serves these at `/metrics`.
[Monitor a service](../how-to/monitor-a-service.md) shows how to collect them."""

SCHEDULER = """\
## Scheduler

Each scheduler's counters and histograms cover what passed through that scheduler, so take their
`sum`. Its gauges describe the whole fleet and are the same on every scheduler, so take their `max`.
Only `evalfleet_waiting_calls`, `evalfleet_awaited_jobs` and `evalfleet_tenants_file_broken` are
each scheduler's own.

- An episode is counted once, when its result is committed, however often it ran. Failed episodes
  are included.
- A call with a bad token has the method `refused`.
- A job adds nothing to `evalfleet_backlog_work_seconds` until its first task ends.
- While `evalfleet_redis_up` is 0, the gauges that come from Redis are absent.
- The scheduler's `--pool` flag names the pools whose series exist from the start.
- Series with the label `tenant` exist only with a [tenants file](tenants.md). A scheduler names the
  first 100 tenants that it meets. The rest have no gauges, and count together as `(others)`."""

# The labels that have a fixed set of values, all of which exist from the start.
ENUMERATED = {"cause", "engine", "quota", "result", "state"}


def page() -> Iterator[str]:
    yield INTRODUCTION
    services = {SCHEDULER: _scheduler, "## Evaluator": _evaluator, "## Autoscaler": _autoscaler}
    # A process has one registry, so each service is imported in a process of its own.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        for heading, rows in zip(services, processes.map(_rows, services.values()), strict=True):
            yield heading
            yield table(["Metric", "Type", "Labels", "Meaning"], rows)


def _scheduler() -> None:
    from evalfleet.scheduler import metrics, server  # noqa: F401 (it defines some)
    from evalfleet.spec.tenants import Tenant
    from evalfleet.store.quotas import KINDS, Quota

    status = mock.Mock(pools=[mock.Mock()], evaluators=[])
    mock.patch.object(metrics, "fleet_status", return_value=status).start()
    store, access = mock.Mock(), mock.Mock(tenants={"lab": Tenant("lab")})
    store.quotas.of.return_value = dict.fromkeys(KINDS, Quota(0, 1))
    counted = metrics.Metrics(store, access, ["cpu"])
    counted.count_refusal(grpc.StatusCode.UNAUTHENTICATED)
    list(counted.collect())  # The first scrape starts its counters.


def _evaluator() -> None:
    from evalfleet.evaluator import metrics

    workers = mock.Mock(restarts=dict, gpu_memory=lambda: {"0": (0, 0)})
    metrics.Metrics(workers, mock.Mock())


def _autoscaler() -> None:
    from evalfleet.autoscaler import autoscaler

    autoscaler.PODS.labels("cpu")


def _rows(register: Callable[[], None]) -> list[tuple[str, str, str, str]]:
    register()
    return sorted(
        (code(m.name + "_total" * (m.type == "counter")), m.type, _labels(m), m.documentation)
        for m in REGISTRY.collect()
        if m.name.startswith("evalfleet_")
    )


def _labels(metric: Metric) -> str:
    described = []
    for label in sorted(set(metric.samples[0].labels) - {"le"}):
        values = {sample.labels[label] for sample in metric.samples} if label in ENUMERATED else []
        described.append(code(label) + (f" ({', '.join(sorted(values))})" if values else ""))
    return ", ".join(described)
