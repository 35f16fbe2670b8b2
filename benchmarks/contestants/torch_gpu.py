"""Pendulum in batched torch, as a CUDA graph of whole episodes. It is the peer without gymnax."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager

import gymnasium
import numpy as np
import torch

from benchmarks.contestants import Evaluate, Score
from benchmarks.policies.layout import Array
from benchmarks.workloads import Workload

STEPS = 200


@contextmanager
def start(workload: Workload) -> Iterator[Evaluate]:
    env, device = gymnasium.make(workload.env).unwrapped, os.environ["BENCHMARK_DEVICE"]
    rows = torch.zeros(workload.candidates, workload.policy.num_params, device=device)
    starts, total = rows.new_zeros(2, 1, workload.episodes), rows.new_zeros(())

    def play() -> None:
        *hidden, (last, last_bias) = workload.policy.unpack(rows)
        angle, spin = starts.expand(-1, len(rows), -1)
        costs = torch.zeros_like(angle)
        for _ in range(STEPS):
            x = torch.stack([angle.cos(), sine := angle.sin(), spin], 1)
            for matrix, bias in hidden:
                x = torch.baddbmm(bias[..., None], matrix, x).tanh_()
            torque = torch.baddbmm(last_bias[..., None], last, x)[:, 0].clamp_(-2, 2)
            tilt = (angle + math.pi) % math.tau - math.pi
            costs += tilt * tilt + 0.1 * spin * spin + 0.001 * torque * torque
            spin = (spin + 0.75 * sine + 0.15 * torque).clamp_(-8, 8)
            angle = angle + 0.05 * spin
        total.copy_(-costs.sum())

    play()
    if device != "cpu":
        torch.cuda.set_device(device)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            play()

    def first_state(seed: int) -> Array:
        env.reset(seed=seed)
        return env.state

    def evaluate(weights: Array, job: int) -> Score:
        states = np.array([first_state(seed) for seed in workload.seeds(job).tolist()])
        rows.copy_(torch.from_numpy(weights))
        starts.copy_(torch.from_numpy(states.T[:, None]))
        play() if device == "cpu" else graph.replay()
        return Score(STEPS * workload.candidates * workload.episodes, total.item())

    yield evaluate
