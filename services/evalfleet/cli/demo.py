"""`evalfleet demo`."""

import time

import click
import numpy as np

from evalfleet.cli import options
from evalfleet.client import local
from evalfleet.policies import MLP

ENV, CANDIDATES, EPISODES = "Pendulum-v1", 16_384, 32


@click.command()
@options.worker_count
def demo(workers: int | None) -> None:
    """Score a random population on this machine. It needs no server."""
    policy = MLP(hidden=(16,))
    click.echo("Starting workers. The first run compiles for some seconds; later ones do not.")
    with local(workers) as fleet:
        shape = CANDIDATES, fleet.num_params(ENV, policy)
        weights = np.random.default_rng(0).standard_normal(shape)
        fleet.evaluate(ENV, policy, weights[:64], progress=False)
        click.echo(f"Scoring {CANDIDATES:,} random policies on {ENV}, {EPISODES} episodes each.")
        began = time.perf_counter()
        result = fleet.evaluate(ENV, policy, weights, episodes=EPISODES, progress=True)
        seconds = time.perf_counter() - began
    best, steps = result.fitness.argmax(), result.lengths.sum()
    median = np.median(result.fitness)
    click.echo(f"Best fitness: {result.fitness[best]:.1f} (candidate {best}; median {median:.1f})")
    click.echo(f"Speed: {steps / seconds:,.0f} steps a second ({steps:,} in {seconds:.2f} s)")
