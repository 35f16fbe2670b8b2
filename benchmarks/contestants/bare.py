"""The environment's own `reset` and `step` on recorded actions: the limit for one in Python.

Only the replay is timed. It runs no policy, has every action at hand and knows each episode's
length, so a process on each core takes the longest episode that is left.
"""

import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, NamedTuple

import gymnasium as gym

from benchmarks.contestants import Evaluate, Score
from benchmarks.contestants._episodes import Task, environment, plan, run
from benchmarks.policies.layout import Array
from benchmarks.workloads import CORES, Workload


class Episode(NamedTuple):
    seed: int
    actions: list[Any]
    rewards: list[float]


class Recorder(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.episodes: list[Episode] = []

    def reset(self, *, seed: Any = None, options: Any = None) -> Any:
        self.episodes.append(Episode(seed, [], []))
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        outcome = self.env.step(action)
        self.episodes[-1].actions.append(action)
        self.episodes[-1].rewards.append(float(outcome[1]))
        return outcome


_shared: dict[str, Any] = {}


@contextmanager
def start(workload: Workload) -> Iterator[Evaluate]:
    taken = multiprocessing.Value("q")
    shared = {"taken": taken, "ready": multiprocessing.Barrier(CORES)}
    with multiprocessing.Pool(CORES, _share, [shared]) as pool:

        def evaluate(weights: Array, seed: int) -> Score:
            recorded = chain(*pool.map(_record, plan(workload, weights, seed), chunksize=1))
            episodes = sorted(recorded, key=lambda episode: -len(episode.actions))
            taken.value = 0
            spans = pool.starmap(_replay, [(workload.env, episodes)] * CORES, chunksize=1)
            starts, ends = zip(*spans, strict=True)
            rewards = [reward for episode in episodes for reward in episode.rewards]
            return Score(len(rewards), sum(rewards), max(ends) - min(starts))

        yield evaluate


def _share(shared: dict[str, Any]) -> None:
    _shared.update(shared)


def _record(task: Task) -> list[Episode]:
    recorder = Recorder(environment(task.workload.env)[0])
    run(task, recorder)
    return recorder.episodes


def _replay(name: str, episodes: list[Episode]) -> tuple[float, float]:
    """Return when it began and ended, on a clock that all processes share."""
    env, taken = environment(name)[0], _shared["taken"]
    step = env.step
    _shared["ready"].wait()
    began = time.monotonic()
    while True:
        with taken.get_lock():
            number, taken.value = taken.value, taken.value + 1
        if number >= len(episodes):
            return began, time.monotonic()
        seed, actions, rewards = episodes[number]
        env.reset(seed=seed)
        for action in actions:
            outcome = step(action)
        assert outcome[1] == rewards[-1], "the replay took another path"
