"""The `watchers` workload: `round-trip`, while other clients wait on 1,700 jobs.

Run it as `python -m benchmarks.watchers`. It fails if the target is missed.
"""

import asyncio
import contextlib
import logging
import multiprocessing
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator

import click
import grpc
import numpy as np
import psutil

import evalfleet as ef
from benchmarks.contestants._fleet import evaluate_on, policy_of
from benchmarks.workloads import CORES, WORKLOADS
from evalfleet.v1.evaluation_service_pb2 import WatchJobRequest
from evalfleet.v1.evaluation_service_pb2_grpc import EvaluationServiceStub
from tests.faults.test_metrics import total, watched
from tests.support.cluster import Cluster
from tests.support.waiting import eventually

MOST_RATIO = 1.5
CLIENTS = 200
ROUND_TRIP = WORKLOADS["round-trip"]


def one_client(address: str, ids: list[str]) -> None:
    fleet = ef.connect(address)
    list(ef.as_completed([fleet.job(job_id) for job_id in ids]))


def one_async_client(address: str, ids: list[str]) -> None:
    async def wait(fleet: ef.AsyncFleet) -> None:
        jobs = [await fleet.job(job_id) for job_id in ids]
        await asyncio.wait([asyncio.create_task(job.result(progress=False)) for job in jobs])

    asyncio.run(wait(ef.AsyncFleet(ef.connect(address))))


def many_clients(address: str, ids: list[str]) -> None:
    for first in range(min(CLIENTS, len(ids))):
        threading.Thread(target=one_client, args=[address, ids[first::CLIENTS]]).start()


def streams(address: str, ids: list[str]) -> None:
    """A stream of progress for each job, which is what a client of the first release opens."""

    async def follow(stub: EvaluationServiceStub, job_id: str) -> None:
        async for _ in stub.WatchJob(WatchJobRequest(id=job_id)):
            pass

    async def follow_all() -> None:
        stub = EvaluationServiceStub(grpc.aio.insecure_channel(address))
        await asyncio.gather(*(follow(stub, job_id) for job_id in ids))

    asyncio.run(follow_all())


WAYS: dict[str, Callable[[str, list[str]], None]] = {
    "One client, with `as_completed`": one_client,
    "One client, with asyncio": one_async_client,
    f"{CLIENTS} clients, with `as_completed`": many_clients,
    "A `WatchJob` stream for each job": streams,
}


def _quietly(way: str, address: str, ids: list[str]) -> None:
    logging.disable()  # Each job warns that no evaluator serves its pool.
    WAYS[way](address, ids)


class Service:
    def __init__(self, cluster: Cluster) -> None:
        scheduler, self._scrape = watched(cluster.add_scheduler)
        cluster.add_evaluator(workers=CORES)
        self.scheduler = psutil.Process(scheduler.popen.pid)
        self._address, self._fleet = cluster.address, cluster.connect()
        self._size = self._fleet.num_params(ROUND_TRIP.env, policy_of(ROUND_TRIP))
        self._rng = np.random.default_rng(0)

    def round_trip(self, seconds: float) -> float:
        """The mean milliseconds of a call, so that the scheduler's pauses count."""
        evaluate, calls = evaluate_on(self._fleet, ROUND_TRIP), 0
        began = time.perf_counter()
        while (spent := time.perf_counter() - began) < seconds:
            evaluate(self._rng.standard_normal((1, self._size), np.float32), calls)
            calls += 1
        return 1e3 * spent / calls

    @contextlib.contextmanager
    def awaited(self, way: str, count: int) -> Iterator[None]:
        """The jobs are in a pool with no evaluator, so only the waiting competes."""
        work = ROUND_TRIP.env, policy_of(ROUND_TRIP), np.zeros(self._size)
        jobs = [self._fleet.submit(*work, pool="nobody") for _ in range(count)]
        arguments = way, self._address, [job.id for job in jobs]
        waiters = multiprocessing.get_context("spawn").Process(target=_quietly, args=arguments)
        waiters.start()
        try:
            eventually(lambda: total(self._scrape(), "awaited_jobs") == count, 60, 0.5)
            yield
        finally:
            waiters.kill()
            waiters.join()
        for job in jobs:
            job.cancel()


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--jobs", type=click.IntRange(1, 9_000), default=1_700, help="Jobs waited on.")
@click.option("--rounds", type=click.IntRange(1), default=3, help="Of each way of waiting.")
@click.option("--seconds", type=click.FloatRange(0.01), default=5.0, help="Of calls, each time.")
def main(jobs: int, rounds: int, seconds: float) -> None:
    click.echo("| Who waits | Idle, ms | While they wait, ms | Ratio | Scheduler's threads |")
    click.echo("|---|---|---|---|---|")
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        service = Service(cluster)
        service.round_trip(seconds)
        for way in WAYS:
            idle, busy = [], []
            for _ in range(rounds):
                idle.append(service.round_trip(seconds))
                with service.awaited(way, jobs):
                    busy.append(service.round_trip(seconds))
                    threads = service.scheduler.num_threads()
            ratios = [slow / quick for slow, quick in zip(busy, idle, strict=True)]
            worst = max(worst, ratio := statistics.median(ratios))
            click.echo(
                f"| {way} | {statistics.median(idle):.2f} | {statistics.median(busy):.2f} "
                f"| {ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f}) | {threads} |"
            )
    if worst > MOST_RATIO:
        raise click.ClickException(f"expected at most {MOST_RATIO} times the time, got {worst:.2f}")


if __name__ == "__main__":
    main()
