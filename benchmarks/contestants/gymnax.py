"""gymnax under vmap and scan, compiled by pmap for a JAX device on each core.

Three choices make it several times as fast as the usual rollout. It calls `step_env`, since `step`
draws a reset state on every step. It maps over candidates and vectorises over their episodes, which
keeps the weights in cache. And where episodes end early, the loop ends with them.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import gymnax
import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.contestants import Evaluate, Score
from benchmarks.policies.layout import Array
from benchmarks.workloads import CORES, Workload

# The fastest measured way to write each workload's matrix product: XLA fuses the small ones with
# their neighbours only when they are spelled out.
PRODUCTS = {
    "pendulum": lambda matrix, x: (matrix * x).sum(axis=1),
    "cartpole": lambda matrix, x: sum(matrix[:, i] * x[i] for i in range(len(x))),
}
ENDS_EARLY = {"CartPole-v1"}


class Episode(NamedTuple):
    observation: jax.Array
    state: Any
    done: jax.Array
    reward: jax.Array


@contextmanager
def start(workload: Workload) -> Iterator[Evaluate]:
    episode = partial(play, workload, *gymnax.make(workload.env))
    by_candidate = workload.candidates >= CORES

    @partial(jax.pmap, in_axes=(0, None) if by_candidate else (None, 0))
    def run(weights: jax.Array, seeds: jax.Array) -> tuple[jax.Array, jax.Array]:
        keys = jax.vmap(jax.random.key)(seeds)
        return jax.lax.map(lambda row: jax.vmap(episode, (None, 0))(row, keys), weights)

    def evaluate(weights: Array, seed: int) -> Score:
        seeds = workload.seeds(seed)
        if by_candidate:
            lengths, returns = run(weights.reshape(CORES, -1, weights.shape[1]), seeds)
        else:
            lengths, returns = run(weights, seeds.reshape(CORES, -1))
        return Score(int(np.asarray(lengths).sum()), float(np.asarray(returns).sum()))

    yield evaluate


def play(
    workload: Workload, env: Any, params: Any, row: Array, key: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Return the length and the return of one episode."""
    *hidden, (last_matrix, last_bias) = workload.policy.unpack(row)
    product = PRODUCTS.get(workload.name, jnp.matmul)
    discrete = hasattr(env.action_space(params), "n")

    def step(episode: Episode) -> Episode:
        x = episode.observation
        for matrix, bias in hidden:
            x = jnp.tanh(product(matrix, x) + bias)
        output = product(last_matrix, x) + last_bias
        # Pendulum clips its own action, and neither environment uses the key after its reset.
        action = output.argmax() if discrete else output
        observation, state, reward, terminated, _ = env.step_env(key, episode.state, action, params)
        done = terminated | env.is_truncated(state, params)
        return Episode(observation, state, done, episode.reward + reward)

    first = Episode(*env.reset_env(key, params), jnp.bool_(False), jnp.float32(0))
    if workload.env in ENDS_EARLY:
        last = jax.lax.while_loop(lambda episode: ~episode.done, step, first)
    else:
        limit = params.max_steps_in_episode
        last, _ = jax.lax.scan(lambda episode, _: (step(episode), None), first, length=limit)
    return last.state.time, last.reward
