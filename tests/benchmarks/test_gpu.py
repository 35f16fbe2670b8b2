from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks import gpu
from benchmarks.contestants import on_cpu, torch_gpu
from benchmarks.records import Call, Entry


@pytest.mark.parametrize(
    ("statuses", "exit_code", "baseline"),
    [
        (["measured", "measured", "measured"], 0, "gymnax_gpu"),
        (["measured", "skipped", "measured"], 0, "torch_gpu"),
        (["skipped", "measured", "measured"], 1, "gymnax_gpu"),
        (["measured", "failed", "measured"], 1, "torch_gpu"),
    ],
)
def test_a_run_fails_unless_ours_was_measured(monkeypatch, tmp_path, statuses, exit_code, baseline):
    def race(workload, field, *_):
        return [
            Entry(workload.name, one.name, status, rounds=[[Call(1, 1, 0)]])
            for one, status in zip(field, statuses, strict=True)
        ]

    monkeypatch.setattr(gpu, "race", race)
    flags = ["--rehearse", "--workload", "gpu-pendulum", "--out", tmp_path]
    done = CliRunner().invoke(gpu.main, flags, catch_exceptions=False)
    assert (done.exit_code, f"5x {baseline}" in done.output) == (exit_code, True)


def test_the_torch_peer_plays_the_same_episodes(monkeypatch):
    monkeypatch.setenv("BENCHMARK_DEVICE", "cpu")
    workload = replace(gpu.WORKLOADS["gpu-pendulum"], candidates=3, episodes=2, scale=0.05)
    (weights,), scores = workload.draw(np.random.default_rng(0)), []
    for contestant in (torch_gpu, on_cpu):
        with contestant.start(workload) as evaluate:
            scores.append(evaluate(weights, 1)[:2])
    np.testing.assert_allclose(*scores, rtol=1e-3)
