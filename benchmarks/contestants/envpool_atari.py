"""EnvPool's Atari with a batched torch network. Finished episodes are not stepped.

Each core has a process with a share of the episodes, so that neither ever waits for the other.
"""

import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import envpool

from benchmarks.contestants import Evaluate, Score, total
from benchmarks.policies import nature
from benchmarks.policies.layout import Array
from benchmarks.workloads import CORES, Workload


@contextmanager
def start(workload: Workload) -> Iterator[Evaluate]:
    with multiprocessing.Pool(CORES) as pool:
        # EnvPool takes its seed when it is built, so its resets load no game.
        def evaluate(weights: Array, _seed: int) -> Score:
            return total(pool.starmap(_play, [(workload, weights[0])] * CORES, chunksize=1))

        yield evaluate


def _play(workload: Workload, row: Array) -> Score:
    envs, act = _games(workload.env, workload.episodes // CORES), nature.start(workload.policy, row)
    frames, info = envs.reset()
    ids, steps, rewards = info["env_id"], 0, 0.0
    for _ in range(workload.max_steps):
        frames, reward, terminated, truncated, info = envs.step(act(frames), ids)
        ids, steps, rewards = info["env_id"], steps + len(ids), rewards + float(reward.sum())
        if (ended := terminated | truncated).all():
            break
        if ended.any():
            frames, ids = frames[~ended], ids[~ended]
    return Score(steps, rewards)


@cache
def _games(name: str, count: int) -> Any:
    """As `ALE/...-v5` and `ef.Atari()` have it. The other settings are the same by default."""
    settings = {"repeat_action_probability": 0.25, "use_fire_reset": False}
    return envpool.make_gymnasium(
        name.removeprefix("ALE/"), num_envs=count, num_threads=1, **settings
    )
