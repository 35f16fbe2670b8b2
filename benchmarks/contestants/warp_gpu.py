"""MuJoCo Warp's bare steps, as a graph and with its own sizes of buffers: the limit for Warp.

It runs no policy and computes no reward. Each world keeps one action, which is its last bias.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import gymnasium
import mujoco_warp as mjw
import numpy as np
import warp as wp

from benchmarks.contestants import Evaluate, Score
from benchmarks.policies.layout import Array
from benchmarks.workloads import Workload


@contextmanager
def start(workload: Workload) -> Iterator[Evaluate]:
    wp.set_device(os.environ["BENCHMARK_DEVICE"])
    env, worlds = gymnasium.make(workload.env).unwrapped, workload.candidates
    steps = workload.max_steps or gymnasium.spec(workload.env).max_episode_steps
    model, data = mjw.put_model(env.model), mjw.make_data(env.model, worlds)
    model.opt.warn_overflow = 0
    with wp.ScopedCapture() as capture:
        mjw.step(model, data)

    def evaluate(weights: Array, job: int) -> Score:
        env.reset(seed=workload.seeds(job).item())
        mjw.reset_data(model, data)
        data.qpos.assign(np.tile(env.data.qpos.astype(np.float32), (worlds, 1)))
        data.qvel.assign(np.tile(env.data.qvel.astype(np.float32), (worlds, 1)))
        data.ctrl.assign(np.ascontiguousarray(weights[:, -env.model.nu :]))
        wp.synchronize()
        began = time.perf_counter()
        for _ in range(steps * env.frame_skip):
            wp.capture_launch(capture.graph)
        wp.synchronize()
        return Score(steps * worlds, 0.0, time.perf_counter() - began)

    yield evaluate
