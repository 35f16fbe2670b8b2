"""The compiled actor's speed on one core, as a share of that core's peak, with each vector width.

The peak is a loop of independent multiply-adds. An actor is credited with two operations for each
weight, and with none for its tanh. Each figure is the best of its rounds, in CPU time.
"""

import json
import os
import subprocess
import sys

import click
from llvmlite import binding

# For each register: its name, the feature that it needs, and a processor that has no wider one.
TARGETS = {"ymm": ("AVX2", "avx2", "haswell"), "zmm": ("AVX-512", "avx512f", "skylake-avx512")}


def measure(register: str, rounds: int) -> dict:
    """In a process of its own, since Numba reads its target once."""
    _, feature, processor = TARGETS[register]
    target = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": f"+{feature},+fma"}
    command = [sys.executable, "-m", "benchmarks.kernels_child", register, str(rounds)]
    return json.loads(subprocess.check_output(command, env=os.environ | target))


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--rounds", type=click.IntRange(1), default=50, help="Turns of each case.")
def main(rounds: int) -> None:
    features, scores = binding.get_host_cpu_features(), set()
    click.echo(
        "| Code | Peak | Units | Policies \N{MULTIPLICATION SIGN} episodes | Actor | Whole job |"
    )
    click.echo("|---|---|---|---|---|---|")
    for register, (name, feature, _) in TARGETS.items():
        if not features.get(feature):
            click.echo(f"| {name} | This processor does not have it. | | | | |")
            continue
        found = measure(register, rounds)
        peak = found["peak"]
        for units, batch, *speeds in found["cases"]:
            shares = " | ".join(f"{speed:.0f} ({speed / peak:.0%})" for speed in speeds)
            click.echo(f"| {name} | {peak:.0f} | {units} | {batch} | {shares} |")
        scores.add(found["scores"])
    click.echo(
        "\nSpeeds are in GFLOP/s. The whole job is `evaluate` on Pendulum-v1, in one process."
    )
    if len(scores) > 1:
        raise click.ClickException("The two widths gave different returns.")


if __name__ == "__main__":
    main()
