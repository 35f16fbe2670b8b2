"""The time of a generation of the Hopper experiment: through the service, and on a process pool.

Run it as `python -m benchmarks.evolution`. One CMA-ES evolves through the service, and the pool
scores some of its generations too: the same candidates on the same seed. Two runs of their own
would part at the first rounding, and then differ in their steps. Both times include CMA-ES's own.
"""

import multiprocessing
import multiprocessing.pool
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import click
import numpy as np

import evalfleet as ef
from benchmarks import machine
from benchmarks.contestants import Score, total
from benchmarks.contestants._episodes import TASKS_PER_CORE, Task, run
from benchmarks.contestants._fleet import policy_of
from benchmarks.policies.layout import Array
from benchmarks.workloads import CORES, WORKLOADS
from evalfleet.evolve import CMAES
from tests.support.cluster import Cluster

HOPPER = WORKLOADS["hopper"]


class Turn(NamedTuple):
    seconds: float
    steps: int
    mean: float


def on_service(fleet: ef.Fleet, rows: Array, seed: int) -> ef.Result:
    return fleet.evaluate(HOPPER.env, policy_of(HOPPER), rows, seeds=[seed], progress=False)


def on_pool(pool: multiprocessing.pool.Pool, rows: Array, seed: int) -> list[Score]:
    """As the pool peer does it, but with a score for each candidate."""
    tasks = [Task(HOPPER, row[None], [seed]) for row in rows]
    return pool.map(run, tasks, chunksize=-(-len(tasks) // (CORES * TASKS_PER_CORE)))


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    began = time.perf_counter()
    return function(*arguments), time.perf_counter() - began


def turns(
    fleet: ef.Fleet, pool: multiprocessing.pool.Pool, generations: int, every: int
) -> Iterator[tuple[int, float, Turn, Turn]]:
    """The number, the best fitness and both sides' turns, for each generation that both score."""
    optimiser = CMAES(HOPPER.policy.num_params, population=HOPPER.candidates, sigma=1.0)
    warm_up = CMAES(HOPPER.policy.num_params, population=HOPPER.candidates, seed=1).ask()
    on_service(fleet, warm_up, 0)
    on_pool(pool, warm_up, 0)
    for generation in range(1, generations + 1):
        rows, asking = timed(optimiser.ask)
        result, serving = timed(on_service, fleet, rows, generation)
        _, telling = timed(optimiser.tell, result.fitness)
        if generation % every == 0:
            scores, pooling = timed(on_pool, pool, rows, generation)
            score = total(scores)
            ours = Turn(asking + serving + telling, result.lengths.sum(), result.fitness.mean())
            theirs = Turn(asking + pooling + telling, score.steps, score.reward / len(rows))
            yield generation, result.fitness.max(), ours, theirs


@click.command(help=__doc__)
@click.option("--generations", type=click.IntRange(1), default=50, help="How many to evolve.")
@click.option("--every", type=click.IntRange(1), default=5, help="The pool scores one in these.")
def main(generations: int, every: int) -> None:
    if every > generations:
        raise click.BadParameter(f"expected at most {generations}", param_hint="--every")
    machine.pin_cores()
    click.echo("| Generation | Best | Mean: service, pool | Steps: service, pool ", nl=False)
    click.echo("| Service, s | Pool, s | Ratio |\n|---|---|---|---|---|---|---|")
    seconds = []
    # The pool forks, so it comes before gRPC.
    with (
        multiprocessing.Pool(CORES) as pool,
        tempfile.TemporaryDirectory() as folder,
        Cluster(folder) as cluster,
    ):
        cluster.add_scheduler()
        cluster.add_evaluator(workers=CORES)
        for number, best, ours, theirs in turns(cluster.connect(), pool, generations, every):
            seconds.append((ours.seconds, theirs.seconds))
            click.echo(
                f"| {number} | {best:.0f} | {ours.mean:.0f}, {theirs.mean:.0f} "
                f"| {ours.steps:,}, {theirs.steps:,} | {ours.seconds:.2f} | {theirs.seconds:.2f} "
                f"| {theirs.seconds / ours.seconds:.1f} |"
            )
    service, pooled = np.mean(seconds, axis=0)
    click.echo(
        f"\nOver these {len(seconds)}, a generation takes {service:.2f} s through the service and "
        f"{pooled:.2f} s on the pool: {pooled / service:.1f} times as long."
    )


if __name__ == "__main__":
    main()
