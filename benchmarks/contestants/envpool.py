"""EnvPool's C++ environments with a batched NumPy policy. Finished episodes are not stepped."""

from collections.abc import Iterator
from contextlib import contextmanager

import envpool
import gymnasium as gym
import numpy as np

from benchmarks.contestants import Evaluate, Score
from benchmarks.policies import batched
from benchmarks.policies.layout import Array
from benchmarks.workloads import CORES, Workload


@contextmanager
def start(workload: Workload) -> Iterator[Evaluate]:
    shape = (workload.candidates, workload.episodes)
    envs = envpool.make_gymnasium(workload.env, num_envs=shape[0] * shape[1], num_threads=CORES)
    space = envs.action_space
    discrete = isinstance(space, gym.spaces.Discrete)

    # EnvPool takes its seed when it is built.
    def evaluate(weights: Array, _seed: int) -> Score:
        policy = batched.start(workload.policy, weights)
        ids = np.arange(shape[0] * shape[1], dtype=np.int32).reshape(shape)
        observations = envs.reset()[0].reshape(*shape, -1).copy()
        running = np.ones(shape, dtype=bool)
        steps, rewards = 0, 0.0
        while len(ids):
            outputs = policy(observations)[running]
            actions = outputs.argmax(1) if discrete else outputs.clip(space.low, space.high)
            observations[running], reward, terminated, truncated, _ = envs.step(
                actions, ids[running]
            )
            steps += len(reward)
            rewards += float(reward.sum())
            if (ended := terminated | truncated).any():
                running[running.nonzero()] = ~ended
                kept = running.any(axis=1)
                policy.keep(kept)
                ids, observations, running = ids[kept], observations[kept], running[kept]
        return Score(steps, rewards)

    yield evaluate
