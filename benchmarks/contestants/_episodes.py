"""The task function that multiprocessing, Ray and Dask all run."""

from functools import cache
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from benchmarks.contestants import Score
from benchmarks.policies import single
from benchmarks.policies.layout import Array
from benchmarks.workloads import CORES, Workload

# Enough to even out the load; more only add overhead.
TASKS_PER_CORE = 8


class Task(NamedTuple):
    workload: Workload
    weights: Array
    seeds: list[int]


def plan(workload: Workload, weights: Array, seed: int) -> list[Task]:
    """Split a job by candidates or, where it has more of those, by episodes."""
    seeds = workload.seeds(seed)
    count = min(CORES * TASKS_PER_CORE, max(len(weights), len(seeds)))
    if len(weights) >= len(seeds):
        return [Task(workload, rows, seeds.tolist()) for rows in np.array_split(weights, count)]
    return [Task(workload, weights, part.tolist()) for part in np.array_split(seeds, count)]


def run(task: Task, env: gym.Env[Any, Any] | None = None) -> Score:
    """Run every candidate of the task on each of its seeds."""
    own, time_limit = environment(task.workload.env)
    env = env or own
    space = env.action_space
    bounds = (space.low, space.high) if isinstance(space, gym.spaces.Box) else None
    steps, rewards = 0, 0.0
    for row in task.weights:
        for seed in task.seeds:
            forward = single.start(task.workload.policy, row)
            observation, _ = env.reset(seed=seed)
            for _ in range(task.workload.max_steps or time_limit):
                output = forward(observation)
                if bounds is None:
                    action: Any = int(output.argmax())
                else:
                    # Cheaper than np.clip on a short array.
                    action = np.minimum(np.maximum(output, bounds[0]), bounds[1])
                observation, reward, terminated, _, _ = env.step(action)
                steps += 1
                rewards += float(reward)
                if terminated:
                    break
    return Score(steps, rewards)


@cache
def environment(name: str) -> tuple[gym.Env[Any, Any], int]:
    # The loop keeps the time limit itself, which saves three wrappers a step.
    time_limit = gym.spec(name).max_episode_steps
    assert time_limit is not None
    return gym.make(name).unwrapped, time_limit
