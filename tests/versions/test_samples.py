"""Transitions, and the values of `info`."""

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import evalfleet as ef
from evalfleet.spec.seeds import episode_seeds

IDLE = ef.MLP(), [0, 0]
MATCH = "training/Match-v0"
FIELDS = ("states", "actions", "rewards", "next_states", "terminated", "truncated", "episodes")


def plain_loop(env_id, actions):
    """The transitions that these actions give, episode after episode."""
    seeds = enumerate(episode_seeds(0, np.arange(len(actions))).tolist())
    rows, over = [], True
    with gymnasium.make(env_id, disable_env_checker=True) as env:
        for action in actions:
            if over:
                episode, seed = next(seeds)
                state = np.copy(env.reset(seed=seed)[0])
            following, reward, terminated, truncated, _ = env.step(action)
            following, over = np.copy(following), terminated or truncated
            rows.append((state, action, reward, following, terminated, truncated, episode))
            state = following
    return dict(zip(FIELDS, map(np.array, zip(*rows, strict=True)), strict=True))


@pytest.mark.parametrize(
    ("env", "size", "steps"),
    [
        ("CartPole-v1", 10, 501),
        ("Pendulum-v1", 4, 450),
        ("test/Drift-v0", 8, 333),
        ("training/Screen-v0", 2001, 2500),  # 10 MB, in several messages
    ],
)
def test_samples_are_those_of_a_plain_loop_whatever_the_workers(
    fleet, inline_fleet, env, size, steps
):
    job = env, ef.MLP(), np.linspace(-1, 1, size)
    samples = fleet.collect(*job, steps=steps, epsilon=0.5, engine="gymnasium")
    alone = inline_fleet.collect(*job, steps=steps, epsilon=0.5, engine="gymnasium", max_batch=1)
    assert len(samples) == steps
    for field, expected in plain_loop(env, alone.actions).items():
        assert_array_equal(getattr(samples, field), expected, field, strict=True)
    whole = (samples.terminated | samples.truncated).sum()
    scored = fleet.evaluate(*job, episodes=whole, epsilon=0.5, engine="gymnasium")
    assert_array_equal(samples.returns, scored.returns[0])
    assert_array_equal(samples.lengths, scored.lengths[0])


@pytest.mark.parametrize(("steps", "whole"), [(1, 0), (9, 0), (10, 1), (11, 1), (29, 2), (30, 3)])
def test_a_cut_off_episode_gives_samples_and_no_score(fleet, steps, whole):
    options = {"steps": steps, "env_kwargs": {"steps": 10}, "info": {"cost": "sum"}}
    samples = fleet.collect(MATCH, ef.MLP(), [0, 2], **options)
    assert samples.returns.tolist() == [20] * whole
    assert samples.episodes.tolist() == [step // 10 for step in range(steps)]
    assert samples.info["cost"].tolist() == [step % 10 + 1 for step in range(steps)]
    assert (samples.terminated.sum(), samples.truncated.sum()) == (whole, 0)


def test_an_endless_episode_gives_its_first_steps(fleet):
    samples = fleet.collect(MATCH, *IDLE, steps=25, env_kwargs={"steps": -1})
    assert (len(samples), len(samples.returns), samples.truncated.any()) == (25, 0, False)


def test_max_steps_truncates_the_episodes_that_are_collected(fleet):
    samples = fleet.collect(MATCH, *IDLE, episodes=2, max_steps=2, env_kwargs={"steps": 5})
    assert samples.truncated.tolist() == [False, True] * 2
    assert not samples.terminated.any()


def test_a_tuple_observation_is_flattened(fleet):
    samples = fleet.collect("Blackjack-v1", ef.MLP(), np.zeros(92), steps=5)
    assert samples.states.shape == (5, 45)
    assert samples.states.sum(axis=1).tolist() == [3] * 5


def test_samples_never_have_a_gap(fleet):
    with pytest.raises(ef.EvaluationError, match="unlucky"):
        fleet.collect("test/RaisesOn13-v0", *IDLE, seeds=[12, 13, 14])
    with pytest.raises(ef.InvalidJobError, match=r"^failure_fitness"):
        fleet.collect(MATCH, *IDLE, steps=5, failure_fitness=0)
    with pytest.raises(ef.InvalidJobError, match=r"^weights: expected one row"):
        fleet.collect(MATCH, ef.MLP(), np.zeros((2, 2)), episodes=1)


@pytest.mark.parametrize(("first", "rate"), [(0, 1.0), (7, 0.3)])
def test_a_win_rate_is_over_the_episodes_that_ran(fleet, first, rate):
    seeds = list(range(first, first + 10))
    options = {"max_batch": 4, "env_kwargs": {"steps": 3}, "info": {"is_success": "last"}}
    wins = fleet.evaluate(MATCH, *IDLE, seeds=seeds, **options).info["is_success"]
    assert wins.tolist() == [[seed < 10 for seed in seeds]]
    assert ef.summarize(wins).mean == pytest.approx(rate)


@pytest.mark.parametrize(
    ("reduction", "cost", "height"),
    [("last", 4, -4), ("sum", 10, -10), ("mean", 2.5, -2.5), ("max", 4, -1), ("min", 1, -4)],
)
def test_info_is_reduced_over_the_steps_that_gave_it(fleet, reduction, cost, height):
    expected = {"cost": cost, "ball.height": height, "is_success": 1, "absent": np.nan}
    info = dict.fromkeys(expected, reduction)
    result = fleet.evaluate(MATCH, *IDLE, seeds=[1, 2], env_kwargs={"steps": 4}, info=info)
    for name, value in expected.items():
        assert_array_equal(result.info[name], [[value, value]], name)


def test_info_that_is_no_number_or_has_no_such_reduction_is_named(fleet):
    with pytest.raises(ef.EvaluationError, match=r"info\['who'\]: expected a finite number"):
        fleet.evaluate(MATCH, *IDLE, info={"who": "last"})
    with pytest.raises(ef.InvalidJobError, match=r"^info\['cost'\]"):
        fleet.evaluate(MATCH, *IDLE, info={"cost": "median"})
