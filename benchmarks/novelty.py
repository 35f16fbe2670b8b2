"""A generation of `hopper` with behaviours and novelty, against a plain one, through the service.

Both score the same candidates on the same seed, in turns. Neither time includes an optimiser's.
A behaviour is the mean action over each 10 steps, for the whole episode.
"""

import statistics
import tempfile
import time

import click
import numpy as np

import evalfleet as ef
from benchmarks import machine
from benchmarks.contestants._fleet import policy_of
from benchmarks.workloads import CORES, WORKLOADS
from evalfleet.evolve import Episodes, Novelty
from tests.support.cluster import Cluster

HOPPER = WORKLOADS["hopper"]
BEHAVIOUR = ef.Behaviour("action", interval=10, length=100)
TARGET = 1.25


def with_full_archive(fleet: ef.Fleet, size: int, replay: bool) -> Episodes:
    policy, novelty = policy_of(HOPPER), Novelty(archive=size, replay=replay)
    kept = np.random.default_rng(1).standard_normal((size, HOPPER.policy.num_params), np.float32)
    if not replay:
        result = fleet.evaluate(HOPPER.env, policy, kept, behaviour=BEHAVIOUR, progress=False)
        kept = result.behaviour.reshape(size, -1)
    scoring = Episodes(fleet, HOPPER.env, policy, {}, behaviour=BEHAVIOUR, novelty=novelty)
    scoring.restore({"archive": {"kept": kept}})
    return scoring


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--rounds", type=click.IntRange(1), default=30, help="Generations of each kind.")
@click.option("--archive", type=click.IntRange(1), default=2000, help="The archive's size.")
@click.option("--replay", is_flag=True, help="Play the whole archive again in each generation.")
def main(rounds: int, archive: int, replay: bool) -> None:
    machine.pin_cores()
    random, times = np.random.default_rng(0), {"Plain": [], "With novelty": []}
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        cluster.add_scheduler()
        cluster.add_evaluator(workers=CORES)
        fleet = cluster.connect()
        plain = Episodes(fleet, HOPPER.env, policy_of(HOPPER), {})
        sides = list(zip(times, (plain, with_full_archive(fleet, archive, replay)), strict=True))
        for seed in range(1 + rounds):
            (rows,) = HOPPER.draw(random)
            for name, scoring in sides[:: (-1) ** seed]:
                began = time.perf_counter()
                scoring.score(rows, seed)
                if seed:  # The first round warms both up.
                    times[name].append(time.perf_counter() - began)
    click.echo("| Generation | Seconds |\n|---|---|")
    for name, runs in times.items():
        click.echo(
            f"| {name} | {statistics.median(runs):.3f} ({min(runs):.3f} to {max(runs):.3f}) |"
        )
    ratio = statistics.median(ours / plain for plain, ours in zip(*times.values(), strict=True))
    click.echo(
        f"\nOn an archive of {archive:,}, a generation took {ratio:.2f} times as long. "
        f"The target of {TARGET} is {'met' if ratio <= TARGET else 'missed'}."
    )


if __name__ == "__main__":
    main()
