"""A warm multiprocessing.Pool with the same policies, and one unwrapped environment a process."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.contestants import Evaluate, Score, total
from benchmarks.contestants._episodes import TASKS_PER_CORE, environment
from benchmarks.policies import own
from benchmarks.policies.layout import MLP, Array
from benchmarks.workloads import CORES, Workload

Act = Callable[[Array], int]


def _play(env_id: str, act: Act, seeds: list[int]) -> Score:
    (env, time_limit), steps, rewards = environment(env_id), 0, 0.0
    for seed in seeds:
        observation, _ = env.reset(seed=seed)
        for _ in range(time_limit):
            observation, reward, terminated, _, _ = env.step(act(observation))
            steps += 1
            rewards += float(reward)
            if terminated:
                break
    return Score(steps, rewards)


def _function(env_id: str, policy: MLP, row: Array, seeds: list[int]) -> Score:
    return _play(env_id, own.function(policy, row), seeds)


def _module(env_id: str, policy: MLP, row: Array, seeds: list[int]) -> Score:
    import torch

    network = own.module(policy, row)
    with torch.inference_mode():
        return _play(env_id, lambda seen: int(network(torch.from_numpy(seen)).argmax()), seeds)


def _onnx(env_id: str, _: MLP, path: Path, seeds: list[int]) -> Score:
    session = _session(path)
    run, name = session.run, session.get_inputs()[0].name
    return _play(env_id, lambda seen: int(run(None, {name: seen[None]})[0].argmax()), seeds)


@lru_cache(1)
def _session(path: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


@contextmanager
def _pool(
    task: Callable[..., Score], workload: Workload, make: Callable[..., Any] = lambda _, row: row
) -> Iterator[Evaluate]:
    def evaluate(weights: Array, seed: int) -> Score:
        run = partial(task, workload.env, workload.policy, make(workload.policy, weights[0]))
        parts = [part.tolist() for part in np.array_split(workload.seeds(seed), tasks)]
        began = time.perf_counter()
        score = total(pool.map(run, parts, chunksize=1))
        return score._replace(seconds=time.perf_counter() - began)

    tasks = min(CORES * TASKS_PER_CORE, workload.episodes)
    with multiprocessing.Pool(CORES) as pool:
        yield evaluate


function = partial(_pool, _function)
module = partial(_pool, _module)


@contextmanager
def onnx_graph(workload: Workload) -> Iterator[Evaluate]:
    with tempfile.TemporaryDirectory() as folder:
        make = partial(own.onnx_file, activation="Softsign", folder=folder)
        with _pool(_onnx, workload, make) as evaluate:
            yield evaluate
