"""Random policies and weights, and comparisons of their results."""

import numpy as np
import pytest
from hypothesis import strategies as st

import evalfleet as ef

LINEAR = ef.MLP()

masks = st.one_of(
    st.just(ef.Mask()),
    st.builds(ef.Mask, st.just("random"), st.sampled_from([0.7, 1.0]), st.integers(0, 2**63 - 1)),
    st.builds(ef.Mask, st.just("logarithmic"), st.sampled_from([1.05, 1.5, 2, 3, 4])),
    st.builds(ef.Mask, st.just("learned"), st.integers(0, 100)),
)
activations = st.sampled_from(["tanh", "relu"])
# The sizes lie on both sides of the kernels' vector width, 32.
mlps = st.builds(
    ef.MLP,
    hidden=st.lists(st.sampled_from([1, 3, 16, 31, 32, 33, 70]), max_size=3),
    activation=activations,
    output=st.sampled_from(["clip", "tanh"]),
    bias=st.booleans(),
)
ctrnns = st.builds(
    ef.CTRNN,
    st.sampled_from([3, 5, 8, 32, 33]),
    delta_t=st.sampled_from([0.05, 0.5]),
    activation=activations,
    inplace=st.booleans(),
    bias=st.booleans(),
    normalize_to=st.sampled_from([None, 2.0]),
    noise=st.sampled_from([0.0, 0.1]),
    bounds=st.sampled_from(["fixed", "global", "per_neuron", "legacy"]),
    clip_min=st.sampled_from([-1.0, -0.25]),
    clip_max=st.sampled_from([1.0, 3.0]),
    initial_state=st.booleans(),
    negative_diagonal=st.booleans(),
    v_mask=masks,
    w_mask=masks,
    t_mask=masks,
)
policies = mlps | ctrnns


def population(fleet, env, policy, candidates, seed=0, env_kwargs=None):
    shape = candidates, fleet.num_params(env, policy, env_kwargs=env_kwargs)
    return np.random.default_rng(seed).standard_normal(shape)


def constant(*outputs):
    """Rows with which `LINEAR` gives a toy environment these outputs."""
    return [[0.0, output] for output in outputs]


def assert_same_bits(one, other):
    for name in ("fitness", "ok", "returns", "lengths", "truncated", "seeds"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name), name, strict=True)
    assert (one.engine, one.weights_digest) == (other.engine, other.weights_digest)
    assert one.failures == other.failures


def skip_without_mujoco(env):
    if env.endswith("-v5"):
        pytest.importorskip("mujoco", reason="needs the mujoco extra")
