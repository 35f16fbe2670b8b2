"""A fixed number of steps, which can go on where another left off."""

import dataclasses
import zlib

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

import evalfleet as ef
from tests.support.training_envs import Stand

LSTM = ef.LSTM(hidden=4)
NEW = ef.Bookmark()


def rows(fleet, env, policy, count=3):
    return np.random.default_rng(0).standard_normal((count, fleet.num_params(env, policy)))


def test_a_stint_resets_the_environment_and_the_memory_when_an_episode_ends(fleet):
    weights = rows(fleet, "Pendulum-v1", LSTM)
    stint = fleet.evaluate("Pendulum-v1", LSTM, weights, seeds=[7], max_steps=10, stint=25)
    first = fleet.evaluate("Pendulum-v1", LSTM, weights, seeds=[7], max_steps=10)
    later = fleet.evaluate("Pendulum-v1", LSTM, weights, seed=7, episodes=2, max_steps=10)
    cut = fleet.evaluate("Pendulum-v1", LSTM, weights, seed=7, episodes=2, max_steps=5)
    assert stint.lengths.tolist() == [[25]] * 3
    assert stint.fitness == pytest.approx(first.fitness + later.returns[:, 0] + cut.returns[:, 1])


def test_a_stint_outlasts_terminations_and_the_time_limit(fleet):
    result = fleet.evaluate("CartPole-v1", ef.MLP(), np.zeros(10), stint=700, episodes=2)
    assert result.returns.tolist() == [[700, 700]]


@pytest.mark.parametrize("env", ["Pendulum-v1", "Acrobot-v1", "BipedalWalker-v3"])
@pytest.mark.parametrize("policy", [LSTM, ef.CTRNN(neurons=3, initial_state=True)])
def test_stints_that_resume_are_one_unbroken_episode(fleet, env, policy):
    weights, options = rows(fleet, env, policy) / 3, {"final_observations": True}
    whole = fleet.evaluate(env, policy, weights, max_steps=30, engine="gymnasium", **options)
    total, bookmarks = 0, [NEW] * 3
    for seed in range(3):
        part = fleet.evaluate(
            env, policy, weights, seed=seed, stint=10, resume=bookmarks, **options
        )
        total, bookmarks = total + part.fitness, part.bookmarks
    assert part.final_observations.tobytes() == whole.final_observations.tobytes()
    assert total == pytest.approx(whole.fitness)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-2, 5]]),
        spaces.Box(-1, 1, (), np.float64),
        spaces.Box(-5, 5, (2, 2), np.int32),
        spaces.Dict(a=spaces.Tuple([spaces.MultiBinary(2), spaces.Discrete(2)])),
    ],
    ids=str,
)
def test_actions_are_replayed_with_the_types_that_they_had(inline_fleet, monkeypatch, space):
    played = []

    class Notes(Stand):
        action_space = space

        def reward(self, action):
            played.append(repr(action))
            return 0.0

    monkeypatch.setitem(gymnasium.registry, "Notes-v0", EnvSpec("Notes-v0", lambda: Notes(9)))
    job = "Notes-v0", LSTM, rows(inline_fleet, "Notes-v0", LSTM, 1)
    first = inline_fleet.evaluate(*job, stint=3, resume=[NEW], reuse_envs=False)
    inline_fleet.evaluate(*job, stint=1, resume=first.bookmarks, reuse_envs=False)
    assert len(played) == 7
    assert played[3:6] == played[:3]


def test_a_later_episode_of_box2d_is_resumed_exactly(local_fleet):
    """A used world is not a new one, and a bookmark is replayed on a new one."""
    job = "BipedalWalker-v3", ef.MLP(), rows(local_fleet, "BipedalWalker-v3", ef.MLP(), 6)
    options = {"max_steps": 60, "final_observations": True}
    whole = local_fleet.evaluate(*job, stint=100, **options)
    bookmarks = local_fleet.evaluate(*job, stint=95, resume=[NEW] * 6, **options).bookmarks
    rest = local_fleet.evaluate(*job, stint=5, resume=bookmarks, **options)
    assert rest.final_observations.tobytes() == whole.final_observations.tobytes()


def test_without_reuse_each_episode_of_a_stint_has_a_new_instance(local_fleet):
    job = "test/Remembers-v0", ef.MLP(), [0, 0]
    assert local_fleet.evaluate(*job, stint=4, reuse_envs=False).fitness.tolist() == [4]


def test_the_environment_and_the_memory_transfer_apart(local_fleet):
    def stint(resume):
        weights = rows(local_fleet, "Pendulum-v1", LSTM, 1).repeat(len(resume), axis=0)
        return local_fleet.evaluate("Pendulum-v1", LSTM, weights, stint=10, resume=resume)

    (both,) = stint([NEW]).bookmarks
    place, memory = dataclasses.replace(both, memories=()), ef.Bookmark(memories=both.memories)
    fitness = stint([both, place, memory, NEW, ef.Bookmark(memories=[b""])]).fitness
    assert len(set(fitness[:4])) == 4
    assert fitness[3] == fitness[4]


def test_replayed_steps_count_toward_the_time_limit(local_fleet):
    options, bookmarks = {"stint": 5, "max_steps": 10}, [NEW]
    for expected_to_go_on in (True, False, True):
        result = local_fleet.evaluate("Pendulum-v1", ef.MLP(), [0] * 4, resume=bookmarks, **options)
        bookmarks = result.bookmarks
        assert (bookmarks[0] != NEW) == expected_to_go_on


def test_bookmarks_beyond_one_message_arrive_in_order(service_fleet):
    policy = ef.CTRNN(neurons=256)
    weights = ef.Population.around(rows(service_fleet, "Pendulum-v1", policy, 1), 0, [0])
    memories = [np.full(256, k / 8000, np.float32).tobytes() for k in range(4000)]
    resume = [ef.Bookmark(seed, memories=[memory]) for seed, memory in enumerate(memories)]
    result = service_fleet.evaluate(
        "Pendulum-v1", policy, weights[[0] * 4000], stint=1, resume=resume
    )
    assert [bookmark.seed for bookmark in result.bookmarks] == list(range(4000))


@pytest.mark.parametrize(
    ("bookmark", "cause"),
    [
        (ef.Bookmark(memories=[b"1234"]), "resume: expected memories of [0] bytes, got [4]"),
        (ef.Bookmark(memories=[b"", b""]), "resume: expected memories of [0] bytes, got [0, 0]"),
        (ef.Bookmark(1, b"not zlib"), "resume: expected actions compressed with zlib"),
        (ef.Bookmark(1, zlib.compress(np.float64(0.1).tobytes())), "expected actions of Box("),
        (ef.Bookmark(1, zlib.compress(np.float64("nan").tobytes())), "expected actions of Box("),
    ],
)
def test_a_bookmark_that_does_not_fit_fails_its_episode(local_fleet, bookmark, cause):
    with pytest.raises(ef.EvaluationError) as raised:
        local_fleet.evaluate("Pendulum-v1", ef.MLP(), [0] * 4, stint=5, resume=[bookmark])
    assert cause in str(raised.value)


def test_a_bookmark_past_the_end_of_its_episode_fails(local_fleet):
    job = "Pendulum-v1", ef.MLP(), [0] * 4
    bookmarks = local_fleet.evaluate(*job, stint=9, resume=[NEW]).bookmarks
    with pytest.raises(ef.EvaluationError, match="ended at step 4 of its bookmark"):
        local_fleet.evaluate(*job, stint=9, resume=bookmarks, max_steps=4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stint": 0}, "stint: expected an integer from 1"),
        ({"stint": 5, "steps": 9}, "stint: expected it without steps"),
        (
            {"stint": 5, "resume": [NEW], "engine": "torch"},
            "'torch' cannot run .*: the job has resume",
        ),
        ({"resume": [NEW]}, "resume: expected it with a stint"),
        ({"stint": 5, "resume": [NEW], "episodes": 2}, "got stint=5, episodes=2"),
        ({"stint": 5, "resume": [NEW] * 2}, "resume: expected 1 bookmarks"),
        ({"stint": 5, "resume": []}, "resume: expected an evalfleet.Bookmark for each"),
        ({"stint": 5, "resume": np.array([NEW] * 2)}, "resume: expected an evalfleet.Bookmark"),
        ({"stint": 5, "resume": NEW}, "resume: expected an evalfleet.Bookmark for each"),
    ],
)
def test_bad_options_are_named(local_fleet, options, message):
    with pytest.raises(ef.InvalidJobError, match=message):
        local_fleet.evaluate("Pendulum-v1", ef.MLP(), [0] * 4, **options)


@pytest.mark.parametrize("engine", ["compiled", "gymnasium"])
def test_a_stint_of_short_episodes_can_time_out(local_fleet, engine):
    options = {"stint": 10**9, "episode_timeout": 0.05, "engine": engine}
    with pytest.raises(ef.EvaluationError, match="timed out"):
        local_fleet.evaluate("CartPole-v1", ef.MLP(), np.zeros(10), **options)
