"""Serves a process's Prometheus metrics. Each service defines its own in its `metrics.py`."""

import prometheus_client

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
