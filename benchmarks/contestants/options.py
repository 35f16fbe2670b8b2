"""One job on `local()`, plain and with each option that is meant to cost little."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from importlib import resources
from typing import Any

import numpy as np

import evalfleet as ef
from benchmarks.contestants import Evaluate, Score
from benchmarks.contestants._fleet import evaluate_on, policy_of
from benchmarks.policies.layout import Array
from benchmarks.workloads import CORES, Workload


@contextmanager
def plain(workload: Workload, **options: Any) -> Iterator[Evaluate]:
    with ef.local(workers=CORES) as fleet:
        yield evaluate_on(fleet, workload, **options)


info = partial(plain, info={"x_position": "last", "x_velocity": "mean", "reward_ctrl": "sum"})
stint = partial(plain, stint=500)  # Two and a half of Pendulum's episodes.
moments = partial(plain, moments=True, final_observations=True)


@contextmanager
def xml_file(workload: Workload) -> Iterator[Evaluate]:
    with tempfile.TemporaryDirectory() as folder:
        original = resources.files("gymnasium") / "envs/mujoco/assets/hopper.xml"
        copy = shutil.copy(str(original), folder)
        with plain(workload, env_kwargs={"xml_file": copy}) as evaluate:
            yield evaluate


@contextmanager
def collect(workload: Workload) -> Iterator[Evaluate]:
    """It takes one row, which plays as many episodes as all of the plain job's candidates."""
    policy, episodes = policy_of(workload), workload.candidates * workload.episodes

    def evaluate(weights: Array, seed: int) -> Score:
        samples = fleet.collect(workload.env, policy, weights[0], episodes=episodes, seed=seed)
        return Score(len(samples), float(samples.returns.sum()))

    with ef.local(workers=CORES) as fleet:
        yield evaluate


def same_statistics(workload: Workload) -> AbstractContextManager[Evaluate]:
    return _normalized(workload, lambda _: 0.0)


def new_statistics(workload: Workload) -> AbstractContextManager[Evaluate]:
    return _normalized(workload, lambda seed: seed / 1000)


@contextmanager
def _normalized(workload: Workload, mean_of_job: Callable[[int], float]) -> Iterator[Evaluate]:
    inner, ones = policy_of(workload), np.ones(workload.policy.sizes[0])

    def evaluate(weights: Array, seed: int) -> Score:
        policy = ef.Normalized(inner, mean_of_job(seed) * ones, ones)
        return evaluate_on(fleet, workload, policy)(weights, seed)

    with ef.local(workers=CORES) as fleet:
        yield evaluate
