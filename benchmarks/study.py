"""The time of a study, from a cold process to its report, beside a pool over Stable-Baselines3.

Run it as `python -m benchmarks.study`. The agents are real files of four algorithms, laid out as
the RL Zoo saves them, half on MuJoCo and half on classic control. They are untrained, so episodes
are as long as a trained agent's only where the environment always runs to its time limit.
"""

import itertools
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from csv import DictReader
from pathlib import Path
from typing import NamedTuple

import click
import stable_baselines3 as sb3

from benchmarks import machine

TARGET = 5
ALGORITHMS = "ppo", "sac", "a2c", "td3"
MUJOCO = [*itertools.product(("Hopper-v5", "HalfCheetah-v5", "Swimmer-v5"), ALGORITHMS)]
CLASSIC = [
    *itertools.product(("Pendulum-v1", "MountainCarContinuous-v0"), ALGORITHMS),
    *itertools.product(("CartPole-v1", "Acrobot-v1"), ("ppo", "a2c")),
]


class Turn(NamedTuple):
    seconds: float
    cpu_seconds: float
    steps: int


def write_agents(logs: Path, count: int) -> None:
    kinds = itertools.cycle(itertools.chain(*zip(MUJOCO, CLASSIC, strict=True)))
    for seed, (env, algorithm) in zip(range(count), kinds, strict=False):
        run = logs / algorithm / f"{env}_{seed + 1}"
        (run / env).mkdir(parents=True)
        (run / env / "args.yml").write_text(json.dumps({"algo": algorithm, "env": env}))
        (run / env / "config.yml").write_text(json.dumps({"policy": "MlpPolicy"}))
        model = getattr(sb3, algorithm.upper())("MlpPolicy", env, seed=seed, device="cpu")
        model.save(run / f"{env}.zip")


def timed(arguments: Sequence[object]) -> tuple[float, float, str]:
    def spent() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began, before = time.perf_counter(), spent()
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(done.stderr)
    return time.perf_counter() - began, spent() - before, done.stdout


def suite(logs: Path, episodes: int, cores: int) -> Turn:
    with tempfile.TemporaryDirectory() as out:
        flags = "--out", out, "--episodes", episodes, "--workers", cores
        seconds, cpu_seconds, printed = timed(["evalfleet", "suite", logs, *flags])
        if "No score for" in printed:
            raise click.ClickException(printed)
        with open(Path(out, "episodes.csv")) as file:
            return Turn(seconds, cpu_seconds, sum(int(row["length"]) for row in DictReader(file)))


def pool(logs: Path, episodes: int, cores: int, envs: int) -> Turn:
    seconds, cpu_seconds, steps = timed(["benchmarks.study_pool", logs, episodes, cores, envs])
    return Turn(seconds, cpu_seconds, int(steps))


@click.command(help=__doc__)
@click.option("--agents", type=click.IntRange(1), default=60, help="How many files.")
@click.option("--episodes", type=click.IntRange(1), default=50, help="For each agent.")
@click.option("--repeats", type=click.IntRange(1), default=3, help="Turns of each contestant.")
@click.option(
    "--unbatched", is_flag=True, help="Add the usual, slow pool: one environment an agent."
)
def main(agents: int, episodes: int, repeats: int, unbatched: bool) -> None:
    cores = machine.pin_cores()
    with tempfile.TemporaryDirectory() as folder:
        write_agents(logs := Path(folder), agents)
        contestants = {
            "evalfleet suite": lambda n: suite(logs, n, cores),
            "pool, an environment for each episode": lambda n: pool(logs, n, cores, n),
        }
        if unbatched:
            contestants["pool, one environment an agent"] = lambda n: pool(logs, n, cores, 1)
        # This fills the disk's caches, of bytecode and of compiled kernels.
        first = {name: play(1) for name, play in contestants.items()}
        rounds = [[play(episodes) for play in contestants.values()] for _ in range(repeats)]
    click.echo("| Contestant | Seconds | Range | CPU seconds | Steps | Ratio | Warm-up, s |")
    click.echo("|---|---|---|---|---|---|---|")
    ours = statistics.median(turns[0].seconds for turns in rounds)
    for name, turns in zip(contestants, zip(*rounds, strict=True), strict=True):
        seconds, cpu_seconds, steps = zip(*turns, strict=True)
        middle = statistics.median(seconds)
        click.echo(
            f"| {name} | {middle:.1f} | {min(seconds):.1f} to {max(seconds):.1f} "
            f"| {statistics.median(cpu_seconds):.1f} | {steps[0]:,} | {middle / ours:.1f} "
            f"| {first[name].seconds:.1f} |"
        )
    click.echo(f"\nOn {cores} cores. The target is a ratio of {TARGET}.")


if __name__ == "__main__":
    main()
