"""A budget of steps, and "until I say stop"."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import evalfleet as ef
from tests.support.waiting import eventually

IDLE = ef.MLP(), [0, 0]


@pytest.mark.parametrize("steps", [1, 333, 3000])
@pytest.mark.parametrize(
    ("env", "size"), [("test/ShortOrLong-v0", 2), ("CartPole-v1", 10)], ids=["python", "compiled"]
)
def test_a_budget_scores_the_fewest_first_episodes_that_spend_it(
    fleet, inline_fleet, env, size, steps
):
    job = env, ef.MLP(), np.zeros(size)
    result = fleet.evaluate(*job, steps=steps, seed=4)
    assert result.lengths[0, :-1].sum() < steps <= result.lengths.sum()
    for other in (
        inline_fleet.evaluate(*job, steps=steps, seed=4, max_batch=1),
        inline_fleet.evaluate(*job, episodes=result.returns.size, seed=4),
    ):
        for field in ("fitness", "returns", "lengths", "truncated", "seeds"):
            assert_array_equal(getattr(result, field), getattr(other, field))


def test_a_budget_that_an_episode_meets_exactly_takes_no_more(fleet):
    result = fleet.evaluate("training/Stand-v0", *IDLE, steps=30, env_kwargs={"steps": 10})
    assert result.lengths.tolist() == [[10, 10, 10]]


def test_a_stopped_job_has_its_first_episodes_with_no_gap(fleet, inline_fleet):
    job = fleet.submit("training/Dawdles-v0", *IDLE, until_stopped=True, seed=2)
    eventually(lambda: job.status().episodes_done >= 40)
    job.stop()
    result = job.result()
    whole = inline_fleet.evaluate("test/SeedEcho-v0", *IDLE, episodes=result.returns.size, seed=2)
    assert_array_equal(result.returns, whole.returns)
    assert_array_equal(result.fitness, whole.fitness)
    job.stop()
    assert_array_equal(fleet.job(job.id).result().returns, result.returns)


def test_a_job_that_is_stopped_at_once_still_has_a_whole_episode(fleet):
    job = fleet.submit("test/Slow-v0", *IDLE, until_stopped=True, env_kwargs={"steps": 20})
    job.stop()
    assert set(job.result().lengths[0]) == {20}


@pytest.mark.parametrize("duration", [{"steps": 10_000}, {"until_stopped": True}])
def test_the_first_failed_episode_ends_an_open_ended_job(fleet, inline_fleet, duration):
    seeds = inline_fleet.evaluate("test/SeedEcho-v0", *IDLE, episodes=100).seeds[0]
    first = np.flatnonzero(seeds % 8 == 0)[0]
    with pytest.raises(ef.EvaluationError, match="broken") as caught:
        fleet.submit("training/Fragile-v0", *IDLE, **duration).result()
    assert_array_equal(caught.value.result.returns, [[1] * first + [np.nan]])


def test_a_job_of_counted_episodes_cannot_be_stopped(fleet):
    job = fleet.submit("training/Dawdles-v0", *IDLE, episodes=10_000)
    with pytest.raises(ef.InvalidJobError, match=r"^stop"):
        job.stop()
    assert job.cancel()


@pytest.mark.parametrize(
    ("weights", "options", "field"),
    [
        ([0, 0], {"steps": 0}, "steps"),
        ([0, 0], {"steps": 5, "episodes": 5}, "steps"),
        ([0, 0], {"steps": 5, "seeds": [1]}, "steps"),
        ([0, 0], {"until_stopped": True}, "until_stopped"),
        ([[0, 0]] * 2, {"steps": 5}, "weights"),
    ],
)
def test_a_duration_that_makes_no_sense_is_refused(fleet, weights, options, field):
    with pytest.raises(ef.InvalidJobError, match=f"^{field}"):
        fleet.evaluate("training/Stand-v0", ef.MLP(), weights, **options)
