import numpy as np

from evalfleet.rollout.python import trace


def test_an_episode_that_ends_as_the_trace_fills_keeps_its_last_observation(
    inline_fleet, monkeypatch
):
    def final_observation():
        options = {"max_steps": 5, "final_observations": True}
        return inline_fleet.evaluate("CartPole-v1", lambda _: 0, **options).final_observations

    expected = final_observation()
    monkeypatch.setattr(trace, "MOST_STEPS", 5)
    assert expected.any()
    np.testing.assert_array_equal(final_observation(), expected)
