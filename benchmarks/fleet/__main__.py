"""What one scheduler and one Redis carry. `docs/explanation/scale.md` explains the figures."""

import statistics

import click

from benchmarks.fleet.rig import Rig

# Short enough that the evaluators offer far more tasks than the machine can take.
FLOOD_TASK_SECONDS = 0.02


def efficiency(rig: Rig, tasks_each: int, seconds: float) -> None:
    usage = rig.run(rig.evaluators * tasks_each, seconds)
    share = tasks_each * seconds / usage.wall
    click.echo(f"| {rig.evaluators} | {usage.wall:.2f} | {share:.1%} |")


def flood(rig: Rig, tasks: int, rounds: int) -> None:
    runs = [rig.run(tasks, FLOOD_TASK_SECONDS) for _ in range(rounds)]
    _row("Tasks a second", [tasks / run.wall for run in runs], ",.0f")
    _row("Scheduler's CPU for a task, ms", [1e3 * run.scheduler / tasks for run in runs])
    _row("Redis's CPU for a task, ms", [1e3 * run.redis / tasks for run in runs])
    _row("A stand-in's CPU for a task, ms", [1e3 * run.stand_ins / tasks for run in runs])


def upkeep(rig: Rig, seconds: float, rounds: int) -> None:
    """What an evaluator costs by being there: idle, and while it holds a long task."""
    for state, measure in {
        "idle": lambda: rig.idle(seconds),
        "busy": lambda: rig.run(rig.evaluators, seconds),
    }.items():
        runs = [measure() for _ in range(rounds)]
        for name, part in (("Scheduler", "scheduler"), ("Redis", "redis")):
            costs = [1e3 * getattr(run, part) / run.wall / rig.evaluators for run in runs]
            _row(f"{name}'s CPU for each {state} evaluator, ms a second", costs)


def _row(name: str, values: list[float], form: str = ".2f") -> None:
    spread = f" ({min(values):{form}} to {max(values):{form}})" if len(values) > 1 else ""
    click.echo(f"| {name} | {statistics.median(values):{form}}{spread} |")


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option(
    "--evaluators",
    type=click.IntRange(1),
    multiple=True,
    default=[1, 16, 64, 256],
    help="A size of fleet. Repeatable. The costs are measured on the largest.",
)
@click.option("--tasks-each", type=click.IntRange(1), default=10, help="For the efficiency.")
@click.option("--seconds", type=click.FloatRange(0.001), default=1.0, help="Each of those lasts.")
@click.option("--flood-tasks", type=click.IntRange(1), default=10_000, help="For the costs.")
@click.option("--rounds", type=click.IntRange(1), default=3, help="Floods.")
def main(
    evaluators: tuple[int, ...], tasks_each: int, seconds: float, flood_tasks: int, rounds: int
) -> None:
    with Rig() as rig:
        click.echo("| Evaluators | Seconds | Efficiency |\n|---|---|---|")
        for count in sorted(evaluators):
            rig.grow_to(count)
            rig.run(count, seconds)  # Meanwhile the scheduler counts the newcomers.
            efficiency(rig, tasks_each, seconds)
        click.echo(f"\n| With {rig.evaluators} evaluators | Measured |\n|---|---|")
        flood(rig, flood_tasks, rounds)
        upkeep(rig, tasks_each * seconds, rounds=1)
        _row("Tasks that ran twice", [rig.retries()], "d")


if __name__ == "__main__":
    main()
