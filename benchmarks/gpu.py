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
from benchmarks.workloads import Workload

# Each names its engine, so that a kernel that is refused fails and is not timed as something else.
WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("gpu-pendulum", "Pendulum-v1", MLP((3, 16, 1)), 65_536, 16, engine="compiled"),
        Workload("gpu-ant", "Ant-v5", MLP((105, 64, 64, 8)), 8192, 1, 0.1, "warp", rounds=2),
        Workload("gpu-torch", "Pendulum-v1", MLP((3, 256, 256, 1)), 1024, 1, 0.1, "torch"),
    )
}


def contestants(name: str, gpu: int, rehearse: bool) -> list[Contestant]:
    """Ours comes first."""
    device = {"BENCHMARK_DEVICE": "cpu" if rehearse else f"cuda:{gpu}"}
    one = partial(Contestant, workloads=(name,), in_peers_venv=False, environ=device)
    warp = ("warp-lang", "mujoco-warp") if name == "gpu-ant" else ()
    ours = one("on_gpu", ("torch", "numba-cuda", *warp))
    if rehearse:
        ours = replace(ours, environ={"BENCHMARK_DEVICE": "simulated"})
    jax = {
        "JAX_PLATFORMS": "cpu" if rehearse else "cuda",
        "JAX_CUDA_VISIBLE_DEVICES": str(gpu),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Or it would take most of the GPU's memory.
    }
    peers = {
        "gpu-pendulum": [
            one("gymnax_gpu", ("gymnax", "jax"), environ=jax),
            one("torch_gpu", ("torch",)),
        ],
        "gpu-ant": [one("warp_gpu", warp)],
        "gpu-torch": [one("on_cpu", ("torch",))],
    }
    return [ours, *peers[name]]


def targets(entries: list[Entry]) -> list[Target]:
    """Batched torch is the baseline only where gymnax could not be measured."""
    measured = {entry.contestant for entry in entries if entry.status == "measured"}
    baseline = "gymnax_gpu" if "gymnax_gpu" in measured else "torch_gpu"
    return [
        Target("gpu-pendulum", [baseline], 5.0, subject="on_gpu"),
        Target("gpu-ant", ["warp_gpu"], 0.85, subject="on_gpu"),
        Target("gpu-torch", ["on_cpu"], 1.0, subject="on_gpu"),
    ]


@click.command(context_settings={"show_default": True})
@click.option("--workload", "names", type=click.Choice([*WORKLOADS]), multiple=True)
@click.option("--gpu", type=click.IntRange(min=0), default=0, help="The GPU's index.")
@click.option("--rounds", type=click.IntRange(min=1), help="Timed rounds, if not the usual.")
@click.option("--rehearse", is_flag=True, help="Tiny jobs on the simulated device. Not figures.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="build/benchmarks-gpu",
    help="Folder for results.md and the contestants' logs.",
)
def main(names: tuple[str, ...], gpu: int, rounds: int | None, rehearse: bool, out: Path) -> None:
    """Time CUDA rollouts beside gymnax, the Warp engine beside bare steps, and the torch engine.

    Exits with status 1 if evalfleet was not measured, or any contestant crashed or hung. A missed
    target is only reported.
    """
    (logs := out / "logs").mkdir(parents=True, exist_ok=True)
    entries: list[Entry] = []
    for name in names or WORKLOADS:
        workload, field = WORKLOADS[name], contestants(name, gpu, rehearse)
        if rehearse:
            most = None if name == "gpu-pendulum" else 5  # Its peers play whole episodes.
            workload = replace(workload, candidates=2, episodes=1, max_steps=most)
        entries += race(workload, field, rounds, logs, partial(click.echo, err=True))
    hardware = machine.describe(len(os.sched_getaffinity(0)))
    hardware["processor"] = f"{'A rehearsal' if rehearse else _name(gpu)}, {hardware['processor']}"
    (out / "results.md").write_text(text := report.as_markdown(entries, hardware, targets(entries)))
    click.echo(text, nl=False)
    allowed = {"on_gpu": ["measured"]}
    if any(
        one.status not in allowed.get(one.contestant, ["measured", "skipped"]) for one in entries
    ):
        sys.exit(1)


def _name(gpu: int) -> str:
    import torch

    return torch.cuda.get_device_name(gpu) if gpu < torch.cuda.device_count() else "No GPU"


if __name__ == "__main__":
    main()
