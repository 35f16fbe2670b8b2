"""One job on three healthy evaluators, and on those with a fourth that is ten times slower.

The slow evaluator and its worker are stopped by a signal for most of each period. Episodes sleep
in place of computing, so that four evaluators fit on any machine.
"""

import contextlib
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator

import click
import numpy as np
import psutil

import evalfleet as ef
from tests.support.cluster import Cluster
from tests.support.stage import HALF, LINEAR, PACED, scores

HEALTHY = 3
TARGET = 1.35


@contextlib.contextmanager
def slowed(pid: int, share_stopped: float, period: float) -> Iterator[None]:
    evaluator, over = psutil.Process(pid), threading.Event()

    def stop_and_go() -> None:
        while not over.wait(period * (1 - share_stopped)):
            processes = [evaluator, *evaluator.children()]
            for act, seconds in (("suspend", period * share_stopped), ("resume", 0)):
                for process in processes:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        getattr(process, act)()
                over.wait(seconds)

    thread = threading.Thread(target=stop_and_go)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def timed(fleet: ef.Fleet, pool: str, episodes: int, seconds_each: float) -> float:
    seeds, began = list(range(episodes)), time.perf_counter()
    result = fleet.evaluate(
        *(PACED, LINEAR, HALF),
        seeds=seeds,
        env_kwargs={"seconds": seconds_each},
        pool=pool,
        progress=False,
    )
    seconds = time.perf_counter() - began
    np.testing.assert_array_equal(result.returns, scores(seeds))
    return seconds


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--seconds", type=click.FloatRange(0.1), default=20.0, help="The job, on three.")
@click.option("--episode", type=click.FloatRange(0.001), default=0.01, help="An episode's seconds.")
@click.option(
    "--stopped", type=click.FloatRange(0, 0.99), default=0.9, help="Of the fourth's time."
)
@click.option("--period", type=click.FloatRange(0.01), default=1.0, help="Of stopping and going.")
@click.option("--rounds", type=click.IntRange(1), default=3, help="Jobs on each fleet.")
def main(seconds: float, episode: float, stopped: float, period: float, rounds: int) -> None:
    episodes = round(HEALTHY * seconds / episode)
    times: dict[str, list[float]] = {"three": [], "four": []}
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        cluster.add_scheduler()
        for _ in range(HEALTHY):
            cluster.add_evaluator("--pool", "three", "--pool", "four")
        slow, fleet = cluster.add_evaluator("--pool", "four"), cluster.connect()
        for pool in times:
            timed(fleet, pool, 40, episode)
        with slowed(slow.popen.pid, stopped, period):
            for pool in [*times] * rounds:
                times[pool].append(timed(fleet, pool, episodes, episode))
    click.echo("| Evaluators | Seconds |\n|---|---|")
    for name, runs in zip(("Three healthy", "Those, and a slow one"), times.values(), strict=True):
        click.echo(
            f"| {name} | {statistics.median(runs):.2f} ({min(runs):.2f} to {max(runs):.2f}) |"
        )
    ratio = statistics.median(times["four"]) / statistics.median(times["three"])
    verdict = "met" if ratio <= TARGET else "missed"
    click.echo(f"\nThe job took {ratio:.2f} times as long. The target of {TARGET} is {verdict}.")


if __name__ == "__main__":
    main()
