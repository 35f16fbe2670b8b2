"""Exact episodes and the same bits, as properties of random jobs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evalfleet as ef
from tests.support.cluster import ENVS
from tests.support.populations import (
    LINEAR,
    assert_same_bits,
    policies,
    population,
    skip_without_mujoco,
)

batches = st.sampled_from([None, 1, 2, 3, 5, 31, 32, 33, 1000])
job_seeds = st.integers(0, 2**63 - 1)
SETUPS = [
    ("test/Drift-v0", "gymnasium"),
    ("CartPole-v1", "gymnasium"),
    ("CartPole-v1", "compiled"),
    ("Pendulum-v1", "compiled"),
    ("Acrobot-v1", "compiled"),
    ("MountainCar-v0", "compiled"),
    ("MountainCarContinuous-v0", "compiled"),
    ("Hopper-v5", "compiled"),
    ("HalfCheetah-v5", "compiled"),
]


@pytest.fixture(scope="module")
def three_workers():
    with ef.local(3, [ENVS]) as fleet:
        yield fleet


@settings(max_examples=25)
@given(st.integers(1, 12), st.integers(1, 40), job_seeds, st.booleans(), batches)
def test_a_job_gives_exactly_its_episodes(fleet, candidates, episodes, seed, independent, batch):
    options = {"episodes": episodes, "seed": seed, "independent_seeds": independent}
    weights = np.zeros((candidates, 2))
    echoed = fleet.evaluate("test/SeedEcho-v0", LINEAR, weights, max_batch=batch, **options)
    assert echoed.returns.shape == (candidates, episodes)
    assert echoed.returns.tolist() == echoed.seeds.tolist()
    assert len(set(echoed.seeds.flat)) == episodes * (candidates if independent else 1)

    job = fleet.submit("test/ShortOrLong-v0", LINEAR, weights, max_batch=batch, **options)
    lengths = np.where(echoed.seeds % 2, 100, 5)
    assert job.result().lengths.tolist() == job.result().returns.tolist() == lengths.tolist()
    assert (job.status().episodes_done, job.status().steps) == (lengths.size, lengths.sum())


@pytest.mark.parametrize(("env", "engine"), SETUPS)
@settings(max_examples=6)
@given(policy=policies, seed=job_seeds, independent=st.booleans(), data=st.data())
def test_bits_depend_on_neither_workers_nor_max_batch_nor_the_back_end(
    inline_fleet, three_workers, service_fleet, env, engine, policy, seed, independent, data
):
    skip_without_mujoco(env)
    weights = population(inline_fleet, env, policy, 13, seed)
    options = {"episodes": 3, "seed": seed, "independent_seeds": independent, "max_steps": 30}
    alone = inline_fleet.evaluate(env, policy, weights, engine=engine, max_batch=1, **options)
    for fleet in (inline_fleet, three_workers, service_fleet):
        batch = data.draw(batches)
        shared = fleet.evaluate(env, policy, weights, engine=engine, max_batch=batch, **options)
        assert_same_bits(shared, alone)


@pytest.mark.parametrize(("env", "engine"), SETUPS)
@settings(max_examples=8)
@given(policy=policies, seed=job_seeds)
def test_bits_do_not_depend_on_neighbours(inline_fleet, env, engine, policy, seed):
    skip_without_mujoco(env)
    random = np.random.default_rng(seed)
    weights, seeds = population(inline_fleet, env, policy, 15, seed), random.integers(2**63, size=5)

    def returns(rows, columns):
        options = {"seeds": seeds[columns], "engine": engine, "max_steps": 25}
        return inline_fleet.evaluate(env, policy, weights[rows], **options).returns

    whole = returns(np.arange(15), np.arange(5))
    for size in (1, 4):
        rows, columns = random.permutation(15)[: size**2], random.permutation(5)[:size]
        assert returns(rows, columns).tolist() == whole[np.ix_(rows, columns)].tolist()
