"""Whether time and memory grow in proportion: a million episodes, and a gigabyte of weights.

Run it as `python -m benchmarks.large_jobs`. It fails if a target is missed.
"""

import statistics
import tempfile
import threading
import time
from contextlib import contextmanager, suppress

import click
import numpy as np
import psutil

import evalfleet as ef
from benchmarks.workloads import CORES
from tests.support.cluster import Cluster

MOST_RATIO = 12
MOST_MEGABYTES = 500
EPISODES_EACH = 10
POLICY = ef.MLP()
LARGE_POLICY = ef.MLP(hidden=(256, 256))


class Gauge:
    """The peak resident megabytes of each service, sampled while `watching`."""

    def __init__(self, cluster: Cluster) -> None:
        (scheduler,), (evaluator,) = cluster.schedulers, cluster.evaluators
        self._processes = [
            ("scheduler", psutil.Process(scheduler.popen.pid)),
            ("evaluator", psutil.Process(evaluator.popen.pid)),
            *(("worker", worker) for worker in evaluator.children()),
            ("Redis", psutil.Process(cluster.redis.popen.pid)),
        ]
        self.peaks = {name: 0.0 for name, _ in self._processes}

    @contextmanager
    def watching(self):
        over = threading.Event()

        def watch() -> None:
            while not over.wait(0.02):
                for name, process in self._processes:
                    with suppress(psutil.NoSuchProcess):
                        self.peaks[name] = max(self.peaks[name], process.memory_info().rss / 1e6)

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()


def measure(
    label: str, policy: ef.MLP, candidates: int, episodes: int, repeats: int
) -> tuple[float, dict[str, float]]:
    """The median seconds of a CartPole job and the peaks, on a new and warmed service."""
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        cluster.add_scheduler()
        cluster.add_evaluator(workers=CORES)
        fleet, gauge, times = cluster.connect(), Gauge(cluster), []
        shape = candidates, fleet.num_params("CartPole-v1", policy)
        weights = np.random.default_rng(0).standard_normal(shape, np.float32)
        ends = np.r_[:100, -100:0]
        sample = fleet.evaluate("CartPole-v1", policy, weights[ends], episodes=episodes)
        for _ in range(repeats):
            with gauge.watching():
                began = time.perf_counter()
                result = fleet.evaluate("CartPole-v1", policy, weights, episodes=episodes)
                times.append(time.perf_counter() - began)
            np.testing.assert_array_equal(result.returns[ends], sample.returns)
    seconds, peaks = statistics.median(times), [f"{peak:.0f}" for peak in gauge.peaks.values()]
    click.echo(f"| {label} | {seconds:.2f} | {' | '.join(peaks)} |")
    return seconds, gauge.peaks


def by_episodes(count: int, repeats: int) -> tuple[float, dict[str, float]]:
    return measure(f"{count:,} episodes", POLICY, count // EPISODES_EACH, EPISODES_EACH, repeats)


def by_megabytes(count: int) -> tuple[float, dict[str, float]]:
    row_bytes = 4 * (5 * 256 + 257 * 256 + 257 * 2)
    return measure(f"{count:,} MB of weights", LARGE_POLICY, -(-count * 10**6 // row_bytes), 1, 1)


@click.command(help=__doc__)
@click.option("--repeats", type=click.IntRange(1), default=5, help="Runs of each episode count.")
def main(repeats: int) -> None:
    click.echo("| Job | Seconds | Scheduler, MB | Evaluator, MB | A worker, MB | Redis, MB |")
    click.echo("|---|---|---|---|---|---|")
    (small, _), (large, peaks) = by_episodes(10**5, repeats), by_episodes(10**6, repeats)
    (light, _), (heavy, heavy_peaks) = by_megabytes(100), by_megabytes(1000)
    click.echo(f"\nTen times the episodes take {large / small:.1f} times as long.")
    click.echo(f"Ten times the weights take {heavy / light:.1f} times as long.")
    del heavy_peaks["Redis"]  # It holds the weights.
    largest = max(*peaks.values(), *heavy_peaks.values())
    if large / small > MOST_RATIO or largest > MOST_MEGABYTES:
        raise click.ClickException(
            f"expected at most {MOST_RATIO} times the time and {MOST_MEGABYTES} MB a service, "
            f"got {large / small:.1f} times and {largest:.0f} MB"
        )


if __name__ == "__main__":
    main()
