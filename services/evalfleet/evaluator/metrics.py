"""An evaluator's metrics. They live in the parent, so a worker's end leaves none behind."""

from collections.abc import Iterator

from prometheus_client import REGISTRY, Counter, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from evalfleet.store import Store
from evalfleet.workers import WorkerPool

_RESTART_KINDS = ("crash", "hang", "timeout", "memory", "cancelled", "software", "error")


class Metrics(Collector):
    def __init__(self, pool: WorkerPool, store: Store) -> None:
        self._pool = pool
        self._weights = store.weights
        self.batches = Histogram(
            "evalfleet_batch_episodes", "Episodes in a task.", buckets=[4**k for k in range(9)]
        )
        retries = Counter("evalfleet_task_retries", "Tasks put back in the queue.", ["cause"])
        self.handed_back = retries.labels("handed_back")
        copies = Counter("evalfleet_copies", "Copies of slow tasks that ended here.", ["outcome"])
        self.copies = {True: copies.labels("won"), False: copies.labels("lost")}
        REGISTRY.register(self)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("evalfleet_workers", "Worker processes.", self._pool.size)
        busy = self._pool.busy_seconds()
        yield CounterMetricFamily("evalfleet_worker_busy_seconds", "Time spent in tasks.", busy)

        restarts = CounterMetricFamily(
            "evalfleet_worker_restarts", "Workers replaced.", labels=["cause"]
        )
        for kind, count in {**dict.fromkeys(_RESTART_KINDS, 0), **self._pool.restarts()}.items():
            restarts.add_metric([kind], count)
        yield restarts

        cache = CounterMetricFamily(
            "evalfleet_weight_cache_requests", "Chunks of weights needed.", labels=["result"]
        )
        cache.add_metric(["hit"], self._weights.cache_hits)
        cache.add_metric(["miss"], self._weights.cache_misses)
        yield cache

        used = GaugeMetricFamily(
            "evalfleet_gpu_memory_bytes", "GPU memory used.", labels=["device"]
        )
        whole = GaugeMetricFamily(
            "evalfleet_gpu_memory_limit_bytes", "GPU memory in all.", labels=["device"]
        )
        for device, (used_bytes, total_bytes) in self._pool.gpu_memory().items():
            used.add_metric([device], used_bytes)
            whole.add_metric([device], total_bytes)
        yield from (used, whole)
