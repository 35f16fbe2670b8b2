"""EnvPool's C++ environments with a batched NumPy policy. Finished episodes are not stepped.

A process on each core, each with a share of the job, also spreads the policy's work. Where a few
episodes far outlast the rest, one process with a thread on each core is faster.
"""

import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import envpool
import gymnasium as gym
import numpy as np

from benchmarks.contestants import Evaluate, Score, total
from benchmarks.policies import batched
from benchmarks.policies.layout import Array
from benchmarks.workloads import CORES, Workload

FASTER_IN_ONE_PROCESS = {"hopper"}


@contextmanager
def start(workload: Workload) -> Iterator[Evaluate]:
    processes = 1 if workload.name in FASTER_IN_ONE_PROCESS else CORES
    by_candidate = workload.candidates >= processes
    share = workload if by_candidate else replace(workload, episodes=workload.episodes // processes)
    with multiprocessing.Pool(processes) as pool:
        # EnvPool takes its seed when it is built.
        def evaluate(weights: Array, _seed: int) -> Score:
            parts = np.split(weights, processes) if by_candidate else [weights] * processes
            tasks = [(share, rows, CORES // processes) for rows in parts]
            return total(pool.starmap(_play, tasks, chunksize=1))

        yield evaluate


def _play(workload: Workload, weights: Array, threads: int) -> Score:
    shape = len(weights), workload.episodes
    envs = _environments(workload.env, shape[0] * shape[1], threads)
    space = envs.action_space
    discrete = isinstance(space, gym.spaces.Discrete)
    policy = batched.start(workload.policy, weights)
    ids = np.arange(shape[0] * shape[1], dtype=np.int32).reshape(shape)
    observations = envs.reset()[0].reshape(*shape, -1).copy()
    running = np.ones(shape, dtype=bool)
    steps, rewards = 0, 0.0
    while len(ids):
        outputs = policy(observations)[running]
        actions = outputs.argmax(1) if discrete else outputs.clip(space.low, space.high)
        observations[running], reward, terminated, truncated, _ = envs.step(actions, ids[running])
        steps += len(reward)
        rewards += float(reward.sum())
        if (ended := terminated | truncated).any():
            running[running.nonzero()] = ~ended
            kept = running.any(axis=1)
            policy.keep(kept)
            ids, observations, running = ids[kept], observations[kept], running[kept]
    return Score(steps, rewards)


@cache
def _environments(name: str, count: int, threads: int) -> Any:
    return envpool.make_gymnasium(name, num_envs=count, num_threads=threads)
