import sys

import numpy as np
import pytest

import evalfleet as ef

POLICY, WEIGHTS = ef.MLP(bias=False), [[0, 0, 0, 0, 0, 0, 1, 1], [0, 0, 0, 0, 0, 0, 0, -1]]


def test_a_frame_has_a_row_for_each_episode_in_order(inline_fleet):
    pytest.importorskip("pandas", reason="needs the pandas extra")
    options = {"seeds": [5, 2**63 - 1, 3], "max_steps": 30, "final_observations": True}
    result = inline_fleet.evaluate("CartPole-v1", POLICY, WEIGHTS, **options)
    frame = result.to_frame()
    assert frame.candidate.tolist() == [0, 0, 0, 1, 1, 1]
    assert frame.episode.tolist() == [0, 1, 2] * 2
    assert frame.seed.tolist() == options["seeds"] * 2
    assert frame.truncated.tolist() == [True] * 3 + [False] * 3
    assert frame.ok.all()
    np.testing.assert_allclose(frame.groupby("candidate")["return"].mean(), result.fitness)
    assert (
        frame["final_observations.2"].tolist() == result.final_observations[..., 2].ravel().tolist()
    )


def test_a_frame_has_the_info_that_was_gathered(inline_fleet):
    pytest.importorskip("pandas", reason="needs the pandas extra")
    options = {"info": {"prob": "sum"}, "env_kwargs": {"is_slippery": False}, "max_steps": 4}
    result = inline_fleet.evaluate("FrozenLake-v1", lambda _: 0, episodes=2, **options)
    assert result.to_frame()["info.prob"].tolist() == [4, 4]


def test_without_pandas_the_extra_is_named(inline_fleet, monkeypatch):
    result = inline_fleet.evaluate("CartPole-v1", POLICY, WEIGHTS)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ef.ConfigurationError, match="needs the 'pandas' extra"):
        result.to_frame()
