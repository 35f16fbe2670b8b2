"""The GPU benchmark: `python -m benchmarks.gpu`. It needs neither Redis nor a network."""

import os
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from benchmarks import machine, report
from benchmarks.policies.layout import MLP
from benchmarks.race import race
from benchmarks.records import Entry
from benchmarks.roster import Contestant
from benchmarks.targets import Target
from benchmarks.workloads import WORKLOADS

# "compiled", so that a kernel that is refused fails the run and is not timed as something else.
ROLLOUTS = replace(WORKLOADS["pendulum"], candidates=65_536, engine="compiled", calls=1)
WIDE = replace(WORKLOADS["any-env"], policy=MLP((3, 256, 256, 1)), scale=0.1, engine="torch")
TARGETS = (
    Target("pendulum", ["gymnax_gpu"], 5.0, subject="on_gpu"),
    Target("any-env", ["on_cpu"], 1.0, subject="on_gpu"),
)


@click.command(context_settings={"show_default": True})
@click.option("--gpu", type=click.IntRange(min=0), default=0, help="The GPU's index.")
@click.option("--rounds", type=click.IntRange(min=1), default=5, help="Timed rounds.")
@click.option("--rehearse", is_flag=True, help="Tiny jobs on the simulated device. Not figures.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="build/benchmarks-gpu",
    help="Folder for results.md and the contestants' logs.",
)
def main(gpu: int, rounds: int, rehearse: bool, out: Path) -> None:
    """Time CUDA rollouts beside gymnax, and the torch engine beside itself on the CPU.

    Exits with status 1 if a contestant crashes or hangs. A missed target is only reported.
    """
    ours = partial(Contestant, packages=("evalfleet", "torch", "numba-cuda"), in_peers_venv=False)
    on_gpu = ours(
        "on_gpu", environ={"BENCHMARK_DEVICE": "simulated" if rehearse else f"cuda:{gpu}"}
    )
    jax = {
        "JAX_PLATFORMS": "cpu" if rehearse else "cuda",
        "JAX_CUDA_VISIBLE_DEVICES": str(gpu),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Or it would take most of the GPU's memory.
    }
    gymnax = Contestant("gymnax_gpu", ("gymnax", "jax"), in_peers_venv=rehearse, environ=jax)
    (logs := out / "logs").mkdir(parents=True, exist_ok=True)
    entries: list[Entry] = []
    for workload, field in ((ROLLOUTS, [on_gpu, gymnax]), (WIDE, [on_gpu, ours("on_cpu")])):
        sized = replace(workload, candidates=2, episodes=1) if rehearse else workload
        entries += race(sized, field, rounds, logs, partial(click.echo, err=True))
    hardware = machine.describe(len(os.sched_getaffinity(0)))
    hardware["processor"] = f"{'A rehearsal' if rehearse else _name(gpu)}, {hardware['processor']}"
    (out / "results.md").write_text(text := report.as_markdown(entries, hardware, TARGETS))
    click.echo(text, nl=False)
    if any(entry.status == "failed" for entry in entries):
        sys.exit(1)


def _name(gpu: int) -> str:
    import torch

    return torch.cuda.get_device_name(gpu) if gpu < torch.cuda.device_count() else "No GPU"


if __name__ == "__main__":
    main()
