"""Observation moments and behaviour descriptors."""

import numpy as np
import pytest

import evalfleet as ef

POLICY = ef.MLP()
ROWS = np.random.default_rng(0).standard_normal((5, 10))
WANTED = {"episodes": 3, "moments": True, "final_observations": True}


@pytest.mark.parametrize("engine", ["auto", "gymnasium"])
def test_they_are_of_the_raw_observations_that_the_policy_met(fleet, engine):
    policy = ef.Normalized(POLICY, mean=[1, 0, 0, 0], var=[4, 1, 1, 1])
    result = fleet.evaluate("CartPole-v1", policy, ROWS, engine=engine, **WANTED)
    played = [fleet.collect("CartPole-v1", policy, row, episodes=3) for row in ROWS]
    states = np.concatenate([samples.states for samples in played], dtype=float)
    assert result.moments.count == len(states)
    assert result.moments.mean == pytest.approx(states.mean(axis=0), abs=1e-6)
    assert result.moments.variance == pytest.approx(states.var(axis=0), abs=1e-6)
    last = np.array([samples.next_states[samples.terminated] for samples in played])
    assert result.final_observations == pytest.approx(last, abs=1e-6)


def test_they_do_not_depend_on_how_the_job_is_run(local_fleet, service_fleet):
    one = local_fleet.evaluate("CartPole-v1", POLICY, ROWS, max_batch=1, **WANTED)
    other = service_fleet.evaluate("CartPole-v1", POLICY, ROWS, **WANTED)
    assert one.moments.variance.tobytes() == other.moments.variance.tobytes()
    assert one.final_observations.tobytes() == other.final_observations.tobytes()


def test_a_job_that_does_not_ask_has_none(fleet):
    result = fleet.evaluate("CartPole-v1", POLICY, ROWS)
    assert (result.moments, result.final_observations, result.bookmarks) == (None, None, ())


@pytest.mark.parametrize(("seeds", "count"), [([1, 8, 2], 2), ([8], 0)])
def test_failed_episodes_are_left_out(fleet, seeds, count):
    options = WANTED | {"episodes": None, "seeds": seeds, "failure_fitness": 0}
    result = fleet.evaluate("training/Fragile-v0", POLICY, [0, 0], **options)
    assert (result.moments.count, result.moments.mean.tolist()) == (count, [3] if count else [])
    assert np.isnan(result.final_observations[0, seeds.index(8)]).all()


def test_moments_add_up():
    def of(values):
        return ef.Moments(len(values), values.mean(axis=0), values.var(axis=0))

    nothing = ef.Moments(0, np.empty(0), np.empty(0))
    total = nothing + of(ROWS[:2]) + of(ROWS[2:]) + nothing
    assert total.count == 5
    assert [total.mean, total.variance] == pytest.approx(np.array([ROWS.mean(0), ROWS.var(0)]))
    with pytest.raises(ef.InvalidJobError, match="moments: expected those of 10 inputs, got 1"):
        total + of(ROWS[:, :1])
