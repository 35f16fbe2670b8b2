"""`local()` with policies that users bring."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import evalfleet as ef
from benchmarks.contestants import Evaluate, Score
from benchmarks.contestants._fleet import evaluate_on
from benchmarks.policies import own
from benchmarks.policies.layout import Array
from benchmarks.workloads import CORES, Workload


@contextmanager
def _of_rows(policy: Callable[[int], Any], workload: Workload) -> Iterator[Evaluate]:
    with ef.local(workers=CORES) as fleet:
        yield evaluate_on(fleet, workload, policy(workload.policy.num_params))


compiled = partial(_of_rows, lambda size: ef.Compiled(own.leaky_forward, size, state=16))
custom = partial(_of_rows, lambda size: ef.Custom(own.leaky, size))


@contextmanager
def _ready_made(make: Callable[..., Any], workload: Workload) -> Iterator[Evaluate]:
    """The policy exists before the clock starts. Sending or reading it is timed."""

    def evaluate(weights: Array, seed: int) -> Score:
        policy, began = make(workload.policy, weights[0]), time.perf_counter()
        score = evaluate_on(fleet, workload, policy)(None, seed)
        return score._replace(seconds=time.perf_counter() - began)

    with ef.local(workers=CORES) as fleet:
        yield evaluate


function = partial(_ready_made, own.function)
module = partial(_ready_made, own.module)


@contextmanager
def _from_file(activation: str, workload: Workload) -> Iterator[Evaluate]:
    with tempfile.TemporaryDirectory() as folder:
        make = partial(own.onnx_file, activation=activation, folder=folder)
        with _ready_made(make, workload) as evaluate:
            yield evaluate


onnx_mlp = partial(_from_file, "Tanh")
onnx_graph = partial(_from_file, "Softsign")
