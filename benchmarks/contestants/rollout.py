"""`mujoco.rollout` replaying the job's own controls from its own starts: the limit for MuJoCo.

Only the replay is timed. It runs no policy, keeps no states, and knows each episode's length, so
the longest go first. A batch has one length, so a thread on each core takes an episode at a time.
"""

import ctypes
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import mujoco
import numpy as np
from mujoco.rollout import Rollout

import evalfleet as ef
from benchmarks.contestants import Evaluate, Score
from benchmarks.contestants._fleet import policy_of
from benchmarks.policies.layout import Array
from benchmarks.workloads import CORES, Workload

PHYSICS = mujoco.mjtState.mjSTATE_FULLPHYSICS


class Episode(NamedTuple):
    start: Array
    controls: Array  # A row for each of the simulator's steps.
    last_positions: bytes


@contextmanager
def start(workload: Workload) -> Iterator[Evaluate]:
    env, policy, own = gym.make(workload.env).unwrapped, policy_of(workload), threading.local()

    def prepare_thread() -> None:
        own.rollout, own.data = Rollout(nthread=0), mujoco.MjData(env.model)
        _stop_timers()

    def record(samples: ef.Samples, seed: int) -> Episode:
        env.reset(seed=seed)
        state = np.empty((1, mujoco.mj_stateSize(env.model, PHYSICS)))
        mujoco.mj_getState(env.model, env.data, state[0], PHYSICS)
        controls = samples.actions.astype(np.float64).repeat(env.frame_skip, axis=0)
        return Episode(state, controls[None], samples.next_states[-1, : env.model.nq - 1].tobytes())

    def replay(episodes: Iterator[Episode]) -> None:
        roll = partial(own.rollout.rollout, [env.model], [own.data], skip_checks=True)
        positions = own.data.qpos[1:]
        for state, controls, last_positions in episodes:
            roll(state, controls, nstep=controls.shape[1])
            assert positions.tobytes() == last_positions, "the replay took another path"

    with ef.local(0) as fleet, ThreadPoolExecutor(CORES, initializer=prepare_thread) as threads:

        def evaluate(weights: Array, job: int) -> Score:
            (seed,) = workload.seeds(job).tolist()
            played = [fleet.collect(workload.env, policy, row, seeds=[seed]) for row in weights]
            episodes = [record(one, seed) for one in sorted(played, key=len, reverse=True)]
            began = time.perf_counter()
            list(threads.map(replay, [iter(episodes)] * CORES))
            seconds = time.perf_counter() - began
            return Score(sum(map(len, played)), sum(one.returns[0] for one in played), seconds)

        yield evaluate


def _stop_timers() -> None:
    """As evalfleet does. Each new MjData starts them, and Python has no call that stops them."""
    library = ctypes.CDLL(str(next(Path(mujoco.__file__).parent.glob("libmujoco.*"))))
    ctypes.c_void_p.in_dll(library, "mjcb_time").value = None
