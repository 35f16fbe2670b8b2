"""A new Python process for each job, timed from its launch until it prints `local()`'s result."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.contestants import Evaluate, Score
from benchmarks.contestants._fleet import policy_of
from benchmarks.policies.layout import Array
from benchmarks.workloads import CORES, Workload

SCRIPT = """
import numpy as np
import evalfleet as ef

with ef.local(workers={workers}) as fleet:
    result = fleet.evaluate({env!r}, ef.MLP({hidden}), np.load("weights.npy"), seeds={seeds})
    print(result.lengths.sum(), result.returns.sum(), flush=True)
"""


@contextmanager
def start(workload: Workload) -> Iterator[Evaluate]:
    settings = {"workers": CORES, "env": workload.env, "hidden": policy_of(workload).hidden}
    with tempfile.TemporaryDirectory() as folder:

        def evaluate(weights: Array, seed: int) -> Score:
            np.save(Path(folder, "weights.npy"), weights)
            source = SCRIPT.format(**settings, seeds=workload.seeds(seed).tolist())
            command, began = [sys.executable, "-c", source], time.perf_counter()
            with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as script:
                assert script.stdout
                steps, reward = script.stdout.readline().split()
                return Score(int(steps), float(reward), time.perf_counter() - began)

        yield evaluate
