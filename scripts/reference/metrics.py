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
Only `evalfleet_waiting_calls` and `evalfleet_awaited_jobs` are each scheduler's own.

- An episode is counted once, when its result is committed, however often it ran. Failed episodes
  are included.
- A call with a bad token has the method `refused`.
- A job adds nothing to `evalfleet_backlog_work_seconds` until its first task ends.
- While `evalfleet_redis_up` is 0, the scheduler's other gauges are absent.
- The scheduler's `--pool` flag names the pools whose series exist from the start."""

# The labels that have a fixed set of values, all of which exist from the start.
ENUMERATED = {"cause", "engine", "result", "state"}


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

    status = mock.Mock(pools=[mock.Mock()], evaluators=[])
    mock.patch.object(metrics, "fleet_status", return_value=status).start()
    metrics.Metrics(mock.Mock(), ["cpu"]).count_refusal(grpc.StatusCode.UNAUTHENTICATED)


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
