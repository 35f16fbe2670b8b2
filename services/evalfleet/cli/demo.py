"""`evalfleet demo`."""

import click

from evalfleet.cli import options, output
from evalfleet.cli.generations import GenerationDisplay
from evalfleet.client import local

CONFIG = {
    "env": "Pendulum-v1",
    "generations": 100,
    "policy": {"type": "mlp", "hidden": [16]},
    "optimiser": {"type": "es", "population": 256, "sigma": 0.3, "learning_rate": 0.1},
    "scoring": {"episodes": 32},
}


@click.command()
@options.worker_count
def demo(workers: int | None) -> None:
    """Evolve a controller from nothing, on this machine. It needs no server."""
    from evalfleet.evolve import Experiment

    experiment = Experiment(CONFIG)
    output.echo("Evolving a network that swings a pendulum up and balances it.")
    output.echo("A pendulum that hangs scores about -1200, and one that is held up about -150.")
    output.echo("The first run compiles for some seconds; later ones do not.")
    with (
        local(workers) as fleet,
        GenerationDisplay(experiment.env, experiment.generations) as display,
    ):
        evolution, lines = experiment.start(fleet), []
        for _ in range(experiment.generations):
            lines.append(evolution.step())
            display.show(lines[-1])
        best = evolution.test(episodes=100)[0]
    output.print_fallback(evolution.fallback)
    timed = lines[1:]  # The first waits for the compiler.
    steps, seconds = sum(line.steps for line in timed), sum(line.seconds for line in timed)
    output.echo(f"Best fitness: {best.fitness:.1f} on 100 new seeds (from {lines[0].mean:.1f})")
    output.echo(f"Speed: {steps / seconds:,.0f} steps a second ({steps:,} in {seconds:.2f} s)")
