"""However the compiled engine lays out its lanes, an episode has the same bits."""

from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Box

import evalfleet as ef
from evalfleet.policies.network import Kind
from evalfleet.rollout.compiled.lane_runner import Layout
from tests.support.populations import assert_same_bits, population
from tests.support.registry import recording

POLICIES = [
    ef.MLP((65, 33)),
    ef.MLP((47, 97), activation="relu"),
    ef.MLP((35, 7), activation="gelu"),
    ef.MLP((35, 7), activation="elu"),
    ef.LSTM(17, layers=2),
    ef.GRU(33),
    ef.CTRNN(45),
]


@pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: type(policy).__name__)
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_the_layout_changes_no_bit(inline_fleet, monkeypatch, env, policy):
    weights = 0.3 * population(inline_fleet, env, policy, 5)
    options = {"episodes": 40, "max_steps": 30, "epsilon": 0.1, "moments": True}

    def played(layout):
        monkeypatch.setattr(Layout, "best", lambda *_: layout)
        return inline_fleet.evaluate(env, policy, weights, engine="compiled", **options)

    alone, layouts = played(Layout(1, 1)), [Layout(32, 32), Layout(32, 7)]
    if not isinstance(policy, ef.CTRNN):
        layouts[1:] = (Layout(*lanes, True) for lanes in ((32, 32), (32, 7), (4, 4), (4, 3)))
    for layout in layouts:
        together = played(layout)
        assert_same_bits(together, alone)
        assert together.moments.variance.tolist() == alone.moments.variance.tolist()


@pytest.mark.parametrize("outputs", [1, 17, 33, 130])
def test_a_sum_starts_from_its_bias_and_takes_its_inputs_in_order(inline_fleet, outputs):
    """Stored scores depend on that order. With inputs of 1, only the additions round."""
    terms = np.random.default_rng(0).standard_normal((outputs, 1 + 50), np.float32)
    row = np.append(terms[:, 1:], terms[:, 0])
    spaces = Box(1, 1, (50,)), Box(-np.inf, np.inf, (outputs,))
    with recording(*spaces, steps=1) as (env, transcript):
        inline_fleet.evaluate(env, ef.MLP(), row, engine="gymnasium")
    assert transcript[0][1].tolist() == terms.cumsum(axis=1)[:, -1].tolist()


@pytest.mark.parametrize(
    ("kind", "cells", "candidates", "episodes", "most", "layout"),
    [
        (Kind.MLP, 81, 512, 8, 64, Layout(32, 32)),
        (Kind.MLP, 81, 1, 1, 64, Layout(1, 1)),
        (Kind.MLP, 4481, 512, 8, 64, Layout(4, 4, shared=True)),
        (Kind.MLP, 67_073, 1, 3, 64, Layout(4, 3, shared=True)),
        (Kind.MLP, 4481, 1, 512, 64, Layout(32, 32, shared=True)),
        (Kind.MLP, 4481, 9, 120, 30, Layout(32, 30, shared=True)),
        (Kind.MLP, 4481, 512, 1, 64, Layout(1, 1)),
        (Kind.MLP, 4481, 1, 512, 1, Layout(1, 1)),
        (Kind.CTRNN, 4481, 1, 512, 64, Layout(1, 1)),
    ],
)
def test_the_layout_suits_the_batch(kind, cells, candidates, episodes, most, layout):
    network = SimpleNamespace(cells=cells, program=SimpleNamespace(kind=kind))
    assert Layout.best(network, candidates * episodes, candidates, most) == layout


@pytest.mark.parametrize("seeds", [[4, 4, 9], [4, 9, 4, 7], [4, 9, 4, 9, 4], [4, 9, 9], [4, 4]])
def test_repeated_seeds_start_where_they_would_alone(inline_fleet, seeds):
    def returns(seeds):
        job = "Pendulum-v1", ef.MLP(), np.ones((3, 4))
        return inline_fleet.evaluate(*job, seeds=seeds, max_steps=2, engine="compiled").returns

    assert returns(seeds).tolist() == np.hstack([returns([seed]) for seed in seeds]).tolist()
