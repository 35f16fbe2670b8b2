"""gymnax as it is best on one GPU: every episode of every candidate in one `vmap`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import gymnax
import jax
import numpy as np

from benchmarks.contestants import Evaluate, Score
from benchmarks.contestants.gymnax import play
from benchmarks.policies.layout import Array
from benchmarks.workloads import Workload


@contextmanager
def start(workload: Workload) -> Iterator[Evaluate]:
    # Under that name it gets the form of the product that XLA fuses.
    episode = partial(play, replace(workload, name="pendulum"), *gymnax.make(workload.env))

    @jax.jit
    def run(weights: jax.Array, seeds: jax.Array) -> tuple[jax.Array, jax.Array]:
        keys = jax.vmap(jax.random.key)(seeds)
        return jax.vmap(jax.vmap(episode, (None, 0)), (0, None))(weights, keys)

    def evaluate(weights: Array, seed: int) -> Score:
        lengths, returns = run(weights, workload.seeds(seed))
        return Score(int(np.asarray(lengths).sum()), float(np.asarray(returns).sum()))

    yield evaluate
